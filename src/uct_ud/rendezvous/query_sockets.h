// The UDP sockets on which an interface asks listeners. No call blocks.
#pragma once

#include <array>
#include <optional>

#include "common/clock.h"
#include "uct_ud/datapath/udp/spare_socket.h"
#include "uct_ud/rendezvous/host_port.h"
#include "uct_ud/wire/query.h"

namespace uct_ud {

/// Switches choose a path by the ports, there and back. So a query is repeated from each of several
/// in turn, and all but the first are replaced as they age, in case every one has a dead path.
class QuerySockets {
  public:
    /// A referral, or the network's word that a query cannot arrive.
    struct News {
        std::uint64_t token = 0;
        int refusal = 0;  ///< An errno, or 0 for a referral.
        IpAddress host;   ///< Where the query went.
        wire::ListenerPacket packet;
    };

    /// A port waits for answers for at least `lifetime`.
    explicit QuerySockets(Nanos lifetime) noexcept : lifetime_{lifetime} {}
    /// Must succeed before any other call.
    Error open() noexcept;

    /// `attempt` counts the earlier queries with this token.
    /// Returns an errno if this host has no way to `host`, and else 0, also if the query is lost.
    [[nodiscard]] int ask(const ScopedIp& host, std::uint16_t port, std::uint64_t token,
                          std::uint32_t attempt, Nanos now) noexcept;
    /// Empty if nothing waits. Anything but a referral or a refusal has token 0.
    [[nodiscard]] std::optional<News> receive() noexcept;

  private:
    struct Further {
        udp::SpareSocket socket;
        Nanos opened_at = 0;
    };

    [[nodiscard]] int socket_for(std::uint32_t attempt, Nanos now) noexcept;

    Nanos lifetime_;
    int family_ = 0;
    FileDescriptor first_;
    std::array<Further, 7> further_;
    std::size_t reading_ = 0;  ///< The socket that receive() has come to; 0 is the first.
};

}  // namespace uct_ud
