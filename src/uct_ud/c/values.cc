// The C API for what the caller stores: statuses, addresses, completions and pending requests.
#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

namespace {

template <class Enum>
constexpr bool same(int constant, Enum value) {
    return constant == static_cast<int>(value);
}

static_assert(same(UCTUD_OK, Status::kOk));
static_assert(same(UCTUD_IN_PROGRESS, Status::kInProgress));
static_assert(same(UCTUD_NO_RESOURCE, Status::kNoResource));
static_assert(same(UCTUD_BUSY, Status::kBusy));
static_assert(same(UCTUD_INVALID_ARGUMENT, Status::kInvalidArgument));
static_assert(same(UCTUD_INVALID_STATE, Status::kInvalidState));
static_assert(same(UCTUD_TOO_LARGE, Status::kTooLarge));
static_assert(same(UCTUD_NO_MEMORY, Status::kNoMemory));
static_assert(same(UCTUD_NO_DEVICE, Status::kNoDevice));
static_assert(same(UCTUD_DEVICE_ERROR, Status::kDeviceError));
static_assert(same(UCTUD_LIMIT_REACHED, Status::kLimitReached));
static_assert(same(UCTUD_VERSION_MISMATCH, Status::kVersionMismatch));
static_assert(same(UCTUD_UNREACHABLE, Status::kUnreachable));
static_assert(same(UCTUD_TIMED_OUT, Status::kTimedOut));
static_assert(same(UCTUD_CLOSED_BY_PEER, Status::kClosedByPeer));
static_assert(same(UCTUD_PEER_RESTARTED, Status::kPeerRestarted));
static_assert(same(UCTUD_NO_HANDLER, Status::kNoHandler));
static_assert(same(UCTUD_PROTOCOL_ERROR, Status::kProtocolError));
static_assert(same(UCTUD_CANCELED, Status::kCanceled));
static_assert(same(UCTUD_DECLINED, Status::kDeclined));
static_assert(same(UCTUD_REJECTED, Status::kRejected));
static_assert(same(UCTUD_DRAINED, Status::kDrained));
static_assert(UCTUD_MAX_PRIVATE_DATA == kMaxPrivateData);
static_assert(same(UCTUD_LOG_ERROR, LogLevel::kError));
static_assert(same(UCTUD_LOG_WARNING, LogLevel::kWarning));
static_assert(same(UCTUD_LOG_INFO, LogLevel::kInfo));
static_assert(same(UCTUD_LOG_DEBUG, LogLevel::kDebug));
static_assert(same(UCTUD_CLOSE_GRACEFUL, CloseMode::kGraceful));
static_assert(same(UCTUD_CLOSE_CANCEL, CloseMode::kCancel));
static_assert(UCTUD_MAX_ADDRESS_SIZE == kMaxAddressSize);

template <class Stored, class Storage>
constexpr bool kFits = sizeof(Stored) <= sizeof(Storage) && alignof(Stored) <= alignof(Storage) &&
                       std::is_trivially_destructible_v<Stored>;

static_assert(kFits<StoredCompletion, uctud_completion>);
static_assert(kFits<StoredPending, uctud_pending>);

void run_completion(Completion& self) {
    const auto& stored = static_cast<StoredCompletion&>(self);
    if (stored.user_callback != nullptr) stored.user_callback(stored.arg, wrap(stored.status));
}

Status run_pending(PendingRequest& self, Status turn) {
    const auto& stored = static_cast<StoredPending&>(self);
    return static_cast<Status>(stored.user_callback(stored.arg, wrap(turn)));
}

}  // namespace

const char* uctud_status_string(uctud_status status) {
    return to_string(static_cast<Status>(status));
}

uctud_status uctud_address_parse(const void* bytes, size_t size, uctud_address* address,
                                 uctud_error* error) {
    const auto parsed = Address::parse(as_span(bytes, size));
    *address = wrap(parsed ? *parsed : Address{});
    return report(parsed, error);
}

size_t uctud_address_format(const uctud_address* address, char* text, size_t capacity) {
    const auto parsed = unwrap(address);
    return copy_text([&] { return parsed ? parsed->to_string() : std::string{}; }, text, capacity);
}

uint64_t uctud_address_iface_id(const uctud_address* address) {
    const auto parsed = unwrap(address);
    return parsed ? parsed->iface_id() : 0;
}

void uctud_completion_init(uctud_completion* completion, int count,
                           uctud_completion_callback callback, void* arg) {
    new (completion) StoredCompletion{{.callback = run_completion, .count = count}, callback, arg};
}

void uctud_completion_add(uctud_completion* completion, int count) {
    unwrap(completion)->count += count;
}

uctud_status uctud_completion_status(const uctud_completion* completion) {
    const Completion& stored = *unwrap(completion);
    return stored.count > 0 ? UCTUD_IN_PROGRESS : wrap(stored.status);
}

void uctud_pending_init(uctud_pending* request, uctud_pending_callback callback, void* arg) {
    // A null callback stays null, so that add_pending() can refuse it.
    new (request)
        StoredPending{{.callback = callback != nullptr ? run_pending : nullptr}, callback, arg};
}
