// Hands datagrams to the kernel in as few system calls and packets as possible.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/error_queue.h"
#include "uct_ud/datapath/udp/path_outlet.h"
#include "uct_ud/datapath/udp/routes.h"

namespace uct_ud::udp {

/// A train must fit in one IP packet with its headers, and older kernels cut at most 64 segments.
inline constexpr std::size_t kMaxTrainBytes = 65535 - 48;
static_assert(kMaxPostBatch <= 64);

/// A datagram that the kernel refuses is counted and lost, unless the send buffer was just full.
class SocketWriter {
  public:
    SocketWriter(const Socket& socket, ErrorQueue& reports, const Log& log) noexcept
        : socket_{socket}, reports_{reports}, log_{log} {}

    /// Must have succeeded before a post takes that path, which is from 1 to kPaths - 1.
    [[nodiscard]] bool open_path(std::uint32_t path) noexcept;

    /// As Datapath::close_inherited().
    void close_inherited() noexcept;

    /// Takes up to kMaxPostBatch. Returns how many went before a send buffer was full.
    [[nodiscard]] std::size_t send(std::span<const Post> posts) noexcept;

    /// Reads the error queue of every socket.
    void read_reports() noexcept;
    /// As Datapath::on_loss().
    void on_loss(Target& target) noexcept;

    [[nodiscard]] std::uint64_t error_count() const noexcept { return errors_; }

  private:
    enum class Remedy : std::uint8_t {
        kRetry,
        kWait,
        kDrop,  ///< As a full queue of a switch would.
        kFail,
    };

    /// One message to the kernel: a train, or a single datagram.
    struct Train {
        SocketAddress address;
        std::size_t datagrams = 0;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t)) +
                                                   CMSG_SPACE(sizeof(in6_pktinfo))> control{};
    };

    /// These four return how many went before a socket was full.
    [[nodiscard, gnu::noinline]] std::size_t send_by_paths(std::span<const Post> posts) noexcept;
    template <class AnyOutlet>
    [[nodiscard]] std::size_t send_through(AnyOutlet& outlet, std::span<const Post> posts,
                                           bool any_silent, Nanos now) noexcept;
    [[nodiscard]] std::size_t send_by(int fd, std::span<const Post> posts, Nanos now) noexcept;
    [[nodiscard]] std::size_t send_one(int fd, const Post& post) noexcept;
    /// Fills messages_ and returns how many.
    unsigned form_trains(std::span<const Post> posts, Nanos now) noexcept;
    /// Fills one of messages_ from `vectors` on, and returns the end of those that it used.
    iovec* form_train(unsigned index, std::span<const Post> posts, iovec* vectors) noexcept;
    /// Decides from errno.
    [[gnu::cold, gnu::noinline]] Remedy handle_failure(int fd, Target& target,
                                                       bool was_train) noexcept;

    const Socket& socket_;
    ErrorQueue& reports_;
    const Log& log_;
    Outlet outlet_{socket_};
    std::uint64_t errors_ = 0;
    std::array<mmsghdr, kMaxPostBatch> messages_{};
    std::array<Train, kMaxPostBatch> trains_{};
    std::array<iovec, kMaxPostBatch * kMaxPieces> vectors_{};
    std::array<std::optional<PathOutlet>, kPaths - 1> further_;
};

}  // namespace uct_ud::udp
