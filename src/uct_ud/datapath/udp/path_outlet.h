// The socket of a further path. Switches hash the source port, so each has its own.
#pragma once

#include "uct_ud/datapath/udp/outlet.h"
#include "uct_ud/datapath/udp/spare_socket.h"

namespace uct_ud::udp {

/// Has the calls of an Outlet, and serves all hosts. Nobody sends to its port, so it needs no twin:
/// it is replaced when datagrams for dark hosts pile up in it. While it is closed, `main` stands
/// in.
class PathOutlet {
  public:
    PathOutlet(const Socket& socket, Outlet& main) noexcept : socket_{socket}, main_{main} {}

    /// Whether it is open now.
    [[nodiscard]] bool open() noexcept { return sender_ || replace(); }
    /// -1 while it is closed.
    [[nodiscard]] int fd() const noexcept { return sender_.get(); }

    [[nodiscard]] int socket_for(bool silent_host) noexcept;
    [[nodiscard]] bool make_room(int fd, bool moved, Nanos now) noexcept;
    void on_drained() noexcept { sender_ ? clog_.on_drained() : main_.on_drained(); }

  private:
    bool replace() noexcept;

    const Socket& socket_;
    Outlet& main_;
    SpareSocket sender_;
    std::uint64_t send_buffer_ = 0;
    Nanos retry_at_ = 0;  ///< While it is closed.
    ClogWatch clog_;
};

}  // namespace uct_ud::udp
