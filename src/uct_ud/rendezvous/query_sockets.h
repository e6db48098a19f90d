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
        int refusal = 0;          ///< An errno, or 0 for a referral.
        IpAddress host;           ///< Where the query went.
        std::uint32_t place = 0;  ///< Of the socket that it came to.
        wire::ListenerPacket packet;
    };

    /// A port waits for answers for at least `lifetime`.
    explicit QuerySockets(Nanos lifetime) noexcept : lifetime_{lifetime} {}
    /// Must succeed before any other call.
    Error open() noexcept;

    /// `attempt` counts the earlier queries with this token, or is a place that is pinned.
    /// Returns an errno if this host has no way to `host`, and else 0, also if the query is lost.
    [[nodiscard]] int ask(const ScopedIp& host, std::uint16_t port, std::uint64_t token,
                          std::uint32_t attempt, Nanos now) noexcept;
    /// Empty if nothing waits. Anything but a referral or a refusal has token 0.
    [[nodiscard]] std::optional<News> receive() noexcept;

    /// The socket at `place` keeps its port until it has been unpinned as often.
    void pin(std::uint32_t place) noexcept { ++pins_[place]; }
    void unpin(std::uint32_t place) noexcept { --pins_[place]; }

  private:
    static constexpr std::uint32_t kPlaces = 8;

    struct Further {
        udp::SpareSocket socket;
        Nanos opened_at = 0;
    };

    [[nodiscard]] int socket_for(std::uint32_t attempt, Nanos now) noexcept;

    Nanos lifetime_;
    int family_ = 0;
    FileDescriptor first_;
    std::array<Further, kPlaces - 1> further_;
    std::array<std::uint32_t, kPlaces> pins_{};
    std::uint32_t reading_ = 0;  ///< The place that receive() has come to; 0 is the first.
};

}  // namespace uct_ud
