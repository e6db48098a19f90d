// Hands datagrams to the socket in as few system calls and kernel packets as possible.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

struct UdpRoute : Route {
    IpAddress host{};
    SocketAddress address;  ///< Its port is set for each send.
    /// Whether trains may go this way: runs of datagrams that the kernel cuts from one buffer.
    bool takes_trains = false;
    int logged_errno = 0;
};

/// A datagram that the kernel refuses is counted and lost, unless the send buffer was just full.
class Sender {
  public:
    Sender(const Socket& socket, const Log& log) noexcept : socket_{socket}, log_{log} {}

    /// False if the send buffer is full.
    [[nodiscard]] bool send_one(const Piece& piece, const Destination& destination) noexcept;
    /// Takes up to kMaxPostBatch. Returns how many went before the send buffer was full.
    [[nodiscard]] std::size_t send(std::span<const Post> posts) noexcept;

    [[nodiscard]] std::uint64_t error_count() const noexcept { return errors_; }

  private:
    enum class Remedy : std::uint8_t { kRetry, kWait, kDrop };

    /// One message to the kernel: a train, or a single datagram.
    struct Train {
        SocketAddress address;
        std::size_t datagrams = 0;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control{};
    };

    /// Fills messages_ and returns how many.
    unsigned form_trains(std::span<const Post> posts) noexcept;
    /// Decides from errno.
    [[gnu::cold]] Remedy handle_failure(const Destination& destination, bool was_train) noexcept;

    const Socket& socket_;
    const Log& log_;
    bool fragments_allowed_ = false;
    std::uint64_t errors_ = 0;
    std::array<mmsghdr, kMaxPostBatch> messages_{};
    std::array<Train, kMaxPostBatch> trains_{};
    std::array<iovec, kMaxPostBatch * kMaxPieces> vectors_{};
};

}  // namespace uct_ud::udp
