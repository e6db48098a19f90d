// Which socket a datagram leaves by, so that hosts that are switched off cannot stall the others.
#pragma once

#include "common/clock.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

/// Tells a socket whose datagrams are stuck from one that is only waiting for its link.
class ClogWatch {
  public:
    /// The socket is full, having taken something since the last call if `moved`. Returns whether
    /// it is clogged.
    [[nodiscard]] bool on_full(bool moved, Nanos now) noexcept;
    void on_drained() noexcept { full_since_ = kNever; }

  private:
    Nanos full_since_ = kNever;
};

/// While the kernel looks for a neighbour that does not answer, it keeps the datagrams for seconds
/// and charges them to their socket. So those for silent hosts get only a small share of the send
/// buffer. Beyond that they leave by a twin socket, which is replaced whenever it is full.
class Outlet {
  public:
    explicit Outlet(const Socket& socket) noexcept : socket_{socket} {}

    [[nodiscard]] int socket_for(bool silent_host) noexcept {
        return silent_host || clogged_ ? socket_with_room() : socket_.fd.get();
    }
    /// Socket `fd` is full, having taken something since the last call if `moved`. Returns whether
    /// socket_for() now gives one that is worth trying.
    [[nodiscard]] bool make_room(int fd, bool moved, Nanos now) noexcept;
    /// No datagram waits for room any more.
    void on_drained() noexcept { clog_.on_drained(); }
    /// -1 if there is none.
    [[nodiscard]] int twin() const noexcept { return twin_.get(); }
    void close_twin() noexcept { twin_ = {}; }

  private:
    [[nodiscard]] int socket_with_room() noexcept;

    const Socket& socket_;
    FileDescriptor twin_;
    /// Hosts went dark before they counted as silent, and their datagrams fill the main socket.
    bool clogged_ = false;
    ClogWatch clog_;
};

}  // namespace uct_ud::udp
