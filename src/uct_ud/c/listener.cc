// The C API for listeners.
#include <vector>

#include "uct_ud/c/convert.h"

using namespace uct_ud;
using namespace uct_ud::c;

uctud_status uctud_listener_open(const char* host_port, const uctud_address* ifaces, size_t count,
                                 uctud_listener** listener, uctud_error* error) {
    *listener = nullptr;
    std::vector<Address> addresses;
    for (const uctud_address& iface : std::span{ifaces, count}) {
        const auto address = unwrap(&iface);
        if (!address) return report(address, error);
        try {
            addresses.push_back(*address);
        } catch (const std::bad_alloc&) {
            return report(Error{Status::kNoMemory, "out of memory for a listener: free some"},
                          error);
        }
    }
    auto opened = Listener::open(as_text(host_port), addresses);
    if (opened) *listener = reinterpret_cast<uctud_listener*>(opened->release());
    return report(opened, error);
}

void uctud_listener_close(uctud_listener* listener) {
    if (listener != nullptr) reinterpret_cast<Listener*>(listener)->close();
}

uint16_t uctud_listener_port(const uctud_listener* listener) {
    return reinterpret_cast<const Listener*>(listener)->port();
}

uctud_status uctud_listener_resolve(const char* host_port, int64_t timeout_ns,
                                    uctud_address* address, uctud_error* error) {
    const auto found = Listener::resolve(as_text(host_port), std::chrono::nanoseconds{timeout_ns});
    *address = wrap(found ? *found : Address{});
    return report(found, error);
}
