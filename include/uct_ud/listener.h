// Lets clients find interfaces by a host and a port.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "uct_ud/address.h"

namespace uct_ud {

/// Tells each client of Iface::dial() the address of one of its interfaces, in turn. It has a UDP
/// socket and a thread of its own, on any datapath, and never touches those interfaces.
/// Close it before any of them, or it sends clients to one that is gone.
class Listener {
  public:
    struct Closer {
        void operator()(Listener* listener) const noexcept { listener->close(); }
    };
    using Ptr = std::unique_ptr<Listener, Closer>;

    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

    /// Binds `host_port`, such as "0.0.0.0:7000", "[::]:7000" or "node1:7000"; port 0 takes a free
    /// one. `ifaces` are from Iface::address(). Blocks while it resolves a name. On UDP, a listener
    /// on one address keeps its clients' connections on that address.
    UCTUD_EXPORT static Result<Ptr> open(std::string_view host_port,
                                         std::span<const Address> ifaces) noexcept;
    static Result<Ptr> open(std::string_view host_port, const Address& iface) noexcept {
        return open(host_port, {&iface, 1});
    }
    /// Frees the port and this object. Connections go on. Ptr calls this.
    /// In a forked child it gives up the child's hold on the port, and the parent's listener goes
    /// on.
    UCTUD_EXPORT void close() noexcept;

    [[nodiscard]] UCTUD_EXPORT std::uint16_t port() const noexcept;

    /// Asks the listener at `host_port` for the address of an interface, as Iface::dial() does, but
    /// connects to nothing. Blocks. kUnreachable: there is no such host, or nothing listens there.
    /// kTimedOut: no answer came in `timeout`, which begins once a name server has found the host.
    UCTUD_EXPORT static Result<Address> resolve(std::string_view host_port,
                                                std::chrono::nanoseconds timeout) noexcept;

  protected:
    Listener() = default;
    ~Listener() = default;
};

}  // namespace uct_ud
