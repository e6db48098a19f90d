#include "ucx/calls.h"

#include <bit>
#include <cstdio>
#include <mutex>

#include "ucx/estimates.h"
#include "ucx/interface.h"
#include "ucx/status.h"

namespace uct_ud::ucx {
namespace {

constexpr std::size_t kMostAlignment = 8192;

/// An endpoint, with its lock held to the end of the expression.
class Locked {
  public:
    [[gnu::always_inline]] explicit Locked(uct_ep_h handle) noexcept
        : guard_{Interface::of(handle->iface).lock()}, endpoint_{static_cast<Endpoint*>(handle)} {}
    [[gnu::always_inline]] ~Locked() = default;
    Endpoint* operator->() const noexcept { return endpoint_; }

  private:
    AsyncLock::Guard guard_;
    Endpoint* endpoint_;
};

Bytes bytes_at(const void* start, std::size_t size) noexcept {
    return {static_cast<const std::byte*>(start), size};
}
Bytes bytes_of(const uct_iov_t& iov) noexcept {
    return bytes_at(iov.buffer, iov.length * iov.count);
}

ucs_status_t check_iov_count(uct_ep_h ep, std::size_t count) noexcept {
    const std::size_t most = Interface::of(ep->iface).max_iov();
    if (count <= most) [[likely]]
        return UCS_OK;
    return report(
        {Status::kInvalidArgument, "a send has %zu pieces; the most is %zu", count, most});
}

[[gnu::flatten]] ucs_status_t am_short(uct_ep_h ep, std::uint8_t id, std::uint64_t header,
                                       const void* payload, unsigned size) noexcept {
    const std::array pieces{bytes_at(&header, sizeof header), bytes_at(payload, size)};
    return Locked(ep)->am_short(id, pieces);
}

ucs_status_t am_short_iov(uct_ep_h ep, std::uint8_t id, const uct_iov_t* iov,
                          std::size_t count) noexcept {
    if (const ucs_status_t status = check_iov_count(ep, count); status != UCS_OK) return status;
    std::array<Bytes, kMostIov> pieces;
    std::ranges::transform(std::span{iov, count}, pieces.begin(), bytes_of);
    return Locked(ep)->am_short(id, std::span{pieces}.first(count));
}

ssize_t am_bcopy(uct_ep_h ep, std::uint8_t id, uct_pack_callback_t pack, void* arg,
                 unsigned /*flags*/) noexcept {
    return Locked(ep)->am_bcopy(id, pack, arg);
}

using RegisteredPieces = std::array<RegisteredBytes, kMostIov>;

std::span<const RegisteredBytes> convert(const uct_iov_t* iov, std::size_t count,
                                         RegisteredPieces& pieces) noexcept {
    std::ranges::transform(std::span{iov, count}, pieces.begin(), [](const uct_iov_t& piece) {
        return RegisteredBytes{
            bytes_of(piece), piece.memh != nullptr ? Registration::of(piece.memh).region : nullptr};
    });
    return std::span{pieces}.first(count);
}

[[gnu::flatten]] ucs_status_t am_zcopy(uct_ep_h ep, std::uint8_t id, const void* header,
                                       unsigned header_size, const uct_iov_t* iov,
                                       std::size_t count, unsigned /*flags*/,
                                       uct_completion_t* completion) noexcept {
    if (count == 1 && iov->memh != nullptr) [[likely]] {
        const RegisteredBytes piece{bytes_of(*iov), Registration::of(iov->memh).region};
        return Locked(ep)->am_zcopy(id, bytes_at(header, header_size), {&piece, 1}, completion);
    }
    if (const ucs_status_t status = check_iov_count(ep, count); status != UCS_OK) return status;
    RegisteredPieces pieces;
    return Locked(ep)->am_zcopy(id, bytes_at(header, header_size), convert(iov, count, pieces),
                                completion);
}

ucs_status_t put_zcopy(uct_ep_h ep, const uct_iov_t* iov, std::size_t count, std::uint64_t address,
                       uct_rkey_t key, uct_completion_t* completion) noexcept {
    if (const ucs_status_t status = check_iov_count(ep, count); status != UCS_OK) return status;
    RegisteredPieces pieces;
    const std::span payload = convert(iov, count, pieces);
    Access access{key, address};
    for (const RegisteredBytes& piece : payload) access.size += piece.bytes.size();
    return Locked(ep)->put_zcopy(access, payload, completion);
}

ucs_status_t get_zcopy(uct_ep_h ep, const uct_iov_t* iov, std::size_t count, std::uint64_t address,
                       uct_rkey_t key, uct_completion_t* completion) noexcept {
    if (count > 1)
        return report({Status::kInvalidArgument, "a get has %zu pieces; the most is 1", count});
    const std::span buffer =
        count == 0 ? std::span<std::byte>{}
                   : std::span{static_cast<std::byte*>(iov->buffer), bytes_of(*iov).size()};
    return Locked(ep)->get_zcopy({key, address, buffer.size()}, buffer, completion);
}

ucs_status_t create_endpoint(const uct_ep_params_t* params, uct_ep_h* result) noexcept {
    const bool to_iface = (params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) != 0;
    const Result<Endpoint*> endpoint =
        Interface::of(params->iface).create_endpoint(to_iface ? params->iface_addr : nullptr);
    if (!endpoint) return report(endpoint.error());
    *result = *endpoint;
    return UCS_OK;
}

ucs_status_t connect_to_endpoint(uct_ep_h ep, const uct_device_addr_t* /*device*/,
                                 const uct_ep_addr_t* address) noexcept {
    const Result<Address> peer = Interface::of(ep->iface).parse_address(address);
    return peer ? Locked(ep)->connect(*peer) : report(peer.error());
}

int is_connected(uct_ep_h ep, const abi::ConnectedQuery* query) noexcept {
    const void* address = nullptr;
    if ((query->field_mask & abi::ConnectedQuery::kIface) != 0) address = query->iface;
    const bool is_endpoint = (query->field_mask & abi::ConnectedQuery::kEndpoint) != 0;
    if (is_endpoint) address = query->endpoint;
    const Result<Address> peer = Interface::of(ep->iface).parse_address(address);
    return peer && Locked(ep)->is_connected_to(*peer, is_endpoint) ? 1 : 0;
}

int is_reachable(uct_iface_h handle, const abi::PeerQuery* query) noexcept {
    using Query = abi::PeerQuery;
    Interface& iface = Interface::of(handle);
    const auto has = [query](std::uint64_t fields) {
        return (query->field_mask & fields) == fields;
    };
    const uct_device_addr_t* device = has(Query::kDevice) ? query->device : nullptr;
    // Behind a listener, UCP also asks about the address of its connection manager.
    const bool is_foreign =
        (has(Query::kDeviceSize) && query->device_size != sizeof(DeviceAddress)) ||
        (has(Query::kIfaceSize) && query->iface_size != iface.address_size());
    Error error = is_foreign
                      ? Error{Status::kUnreachable, "the address is not one of uctud's"}
                      : iface.check_reachable(device, has(Query::kIface) ? query->iface : nullptr);
    if (!error && has(Query::kScope) && query->scope == Query::kSameDevice &&
        (device == nullptr ||
         *reinterpret_cast<const DeviceAddress*>(device) != iface.device_address())) {
        error = {Status::kUnreachable, "the peer is on another device"};
    }
    if (error && has(Query::kReason) && query->reason != nullptr) {
        std::snprintf(query->reason, query->reason_size, "%s", error.message());
    }
    return error ? 0 : 1;
}

void add_endpoint_calls(uct_iface_ops_t& calls) {
    calls.ep_create = create_endpoint;
    calls.ep_destroy = [](uct_ep_h ep) { Locked(ep)->destroy(); };
    calls.ep_get_address = [](uct_ep_h ep, uct_ep_addr_t* address) {
        return Locked(ep)->get_address(address);
    };
    calls.ep_connect_to_ep = connect_to_endpoint;
    calls.ep_am_short = am_short;
    calls.ep_am_short_iov = am_short_iov;
    calls.ep_am_bcopy = am_bcopy;
    calls.ep_am_zcopy = am_zcopy;
    calls.ep_put_zcopy = put_zcopy;
    calls.ep_get_zcopy = get_zcopy;
    calls.ep_pending_add = [](uct_ep_h ep, uct_pending_req_t* request, unsigned flags) {
        return Locked(ep)->pending_add(request, flags);
    };
    calls.ep_pending_purge = [](uct_ep_h ep, uct_pending_purge_callback_t callback, void* arg) {
        Locked(ep)->pending_purge(callback, arg);
    };
    calls.ep_flush = [](uct_ep_h ep, unsigned flags, uct_completion_t* completion) {
        return (flags & UCT_FLUSH_FLAG_CANCEL) != 0 ? Locked(ep)->cancel(completion)
                                                    : Locked(ep)->flush(completion);
    };
    calls.ep_fence = [](uct_ep_h ep, unsigned) { return Locked(ep)->fence(), UCS_OK; };
    calls.ep_check = [](uct_ep_h ep, unsigned flags, uct_completion_t* completion) {
        return flags == 0 ? Locked(ep)->check(completion) : UCS_ERR_INVALID_PARAM;
    };
}

void add_interface_calls(uct_iface_ops_t& calls) {
    calls.iface_close = [](uct_iface_h iface) { delete &Interface::of(iface); };
    calls.iface_query = [](uct_iface_h iface, uct_iface_attr_t* attributes) {
        Interface::of(iface).query(*attributes);
        return UCS_OK;
    };
    calls.iface_get_device_address = [](uct_iface_h iface, uct_device_addr_t* address) {
        Interface::of(iface).get_device_address(address);
        return UCS_OK;
    };
    calls.iface_get_address = [](uct_iface_h iface, uct_iface_addr_t* address) {
        Interface::of(iface).get_address(address);
        return UCS_OK;
    };
    calls.iface_is_reachable = [](uct_iface_h iface, const uct_device_addr_t* device,
                                  const uct_iface_addr_t* address) {
        return Interface::of(iface).check_reachable(device, address) ? 0 : 1;
    };
    calls.iface_progress_enable = libuct().enable_progress;
    calls.iface_progress_disable = libuct().disable_progress;
    calls.iface_progress = [](uct_iface_h iface) { return Interface::of(iface).progress(); };
    // UCT lets a transport refuse a completion here, and UCX's own do.
    calls.iface_flush = [](uct_iface_h iface, unsigned, uct_completion_t* completion) {
        return completion == nullptr ? Interface::of(iface).flush() : UCS_ERR_UNSUPPORTED;
    };
    calls.iface_fence = [](uct_iface_h iface, unsigned) {
        return Interface::of(iface).fence(), UCS_OK;
    };
    calls.iface_event_fd_get = [](uct_iface_h iface, int* result) {
        const Result<int> descriptor = Interface::of(iface).event_fd();
        if (!descriptor) return report(descriptor.error());
        *result = *descriptor;
        return UCS_OK;
    };
    calls.iface_event_arm = [](uct_iface_h iface, unsigned) {
        return Interface::of(iface).event_arm();
    };
}

uct_iface_ops_t public_calls() {
    auto calls = std::bit_cast<uct_iface_ops_t>(
        abi::unsupported_slots<sizeof(uct_iface_ops_t) / sizeof(abi::Slot)>());
    add_endpoint_calls(calls);
    add_interface_calls(calls);
    return calls;
}

auto internal_calls() {
    const abi::Release& at = *libuct().release;
    auto slots = abi::unsupported_slots<abi::kTableSlots>();
    const auto set = [&slots](int slot, auto function) {
        if (slot >= 0) slots[static_cast<std::size_t>(slot)] = abi::to_slot(function);
    };
    set(at.query_v2, libuct().query_iface_v2);
    set(at.estimate_perf, estimate_operation);
    set(at.invalidate, +[](uct_ep_h ep) { return Locked(ep)->invalidate(); });
    set(at.connect_v2, connect_to_endpoint);
    set(at.is_reachable, is_reachable);
    set(at.is_connected, is_connected);
    return slots;
}

Error check_alignment(const uct_iface_params_t& params) {
    if ((params.field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) != 0 &&
        (!std::has_single_bit(params.am_alignment) || params.am_alignment > kMostAlignment)) {
        return {Status::kInvalidArgument, "am_alignment is %zu: use a power of two up to %zu",
                params.am_alignment, kMostAlignment};
    }
    constexpr std::uint64_t kOffset = UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;
    if ((params.field_mask & (kOffset | UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT)) == kOffset) {
        return {Status::kInvalidArgument,
                "am_align_offset needs am_alignment: set both or neither"};
    }
    return {};
}

}  // namespace

ucs_status_t open_interface(uct_md_h domain, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* result) noexcept try {
    static uct_iface_ops_t calls = public_calls();
    static auto internal = internal_calls();
    const std::vector<Device>& devices = MemoryDomain::of(domain).devices();
    const bool is_named = (params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE) != 0;
    const char* name = is_named ? params->mode.device.dev_name : "";
    const auto device = std::ranges::find(devices, std::string_view{name}, &Device::name);
    if (device == devices.end()) {
        return report({Status::kNoDevice,
                       "this memory domain has no device \"%s\": ucx_info -d lists them", name});
    }
    if (const Error error = check_alignment(*params)) return report(error);
    auto iface = std::make_unique<Interface>(MemoryDomain::of(domain), *device, worker, *params);
    int levels = 1;
    const ucs_status_t status =
        libuct().init_iface(iface.get(), libuct().iface_class, &levels, &calls, internal.data(),
                            domain, worker, params, config);
    if (status != UCS_OK) return status;
    if (const Error error = iface->open(*reinterpret_cast<const abi::IfaceConfig*>(config))) {
        return report(error);
    }
    *result = iface.release()->handle();
    return UCS_OK;
} catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
}

}  // namespace uct_ud::ucx
