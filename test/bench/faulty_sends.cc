// Linked between ud_perf and the library, this spoils one send in the way that $FAULT names, so
// that tests can see ud_perf notice. The names are those that the linker's --wrap asks for.
#include <cstdlib>
#include <string_view>
#include <vector>

#include "flow.h"
#include "uct_ud/endpoint.h"

using uct_ud::Completion;
using uct_ud::Endpoint;
using uct_ud::HandlerId;
using uct_ud::RegisteredBytes;
using uct_ud::Status;
using Bytes = std::span<const std::byte>;

Status real_short(Endpoint*, HandlerId, Bytes) asm("__real_" AM_SHORT);
Status faulty_short(Endpoint* endpoint, HandlerId id, Bytes data) asm("__wrap_" AM_SHORT);
Status real_large(Endpoint*, HandlerId, Bytes, RegisteredBytes,
                  Completion*) asm("__real_" AM_LARGE);
Status faulty_large(Endpoint* endpoint, HandlerId id, Bytes header, RegisteredBytes payload,
                    Completion* completion) asm("__wrap_" AM_LARGE);

namespace {

// Early enough that the window has room for whatever is sent in its place.
constexpr int kVictim = 2;

bool fault_is(std::string_view name) {
    const char* fault = std::getenv("FAULT");
    return fault != nullptr && fault == name;
}

}  // namespace

Status faulty_short(Endpoint* endpoint, HandlerId id, Bytes data) {
    static int number = 0;
    static std::vector<std::byte> victim;
    if (id != ud_perf::kDataHandler) return real_short(endpoint, id, data);
    if (++number != kVictim) {
        const Status status = real_short(endpoint, id, data);
        const bool victim_follows = number == kVictim + 1 && fault_is("swap");
        return victim_follows ? real_short(endpoint, id, victim) : status;
    }
    victim.assign(data.begin(), data.end());
    if (fault_is("drop") || fault_is("swap")) return Status::kOk;
    if (fault_is("flip")) victim.back() ^= std::byte{1};
    if (fault_is("cut")) victim.pop_back();
    if (fault_is("repeat")) static_cast<void>(real_short(endpoint, id, victim));
    return real_short(endpoint, id, victim);
}

Status faulty_large(Endpoint* endpoint, HandlerId id, Bytes header, RegisteredBytes payload,
                    Completion* completion) {
    static int number = 0;
    if (++number == kVictim) {
        if (fault_is("flip")) const_cast<std::byte&>(payload.bytes.back()) ^= std::byte{1};
        if (fault_is("cut")) payload.bytes = payload.bytes.first(payload.bytes.size() - 1);
    }
    return real_large(endpoint, id, header, payload, completion);
}
