// Reads datagrams in batches, and splits those that the kernel has merged.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/mapping.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/error_queue.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

class SocketReader {
  public:
    /// The size of the mapping that the constructor takes.
    [[nodiscard]] static std::size_t memory_needed(const Socket& socket) noexcept;

    SocketReader(const Socket& socket, ErrorQueue& reports, Mapping memory);
    SocketReader(const SocketReader&) = delete;
    SocketReader& operator=(const SocketReader&) = delete;

    /// As in Datapath.
    ReceivedBatch poll() noexcept;
    void set_aside(const Received& packet) noexcept;

    [[nodiscard]] const SocketAddress& source_of(const Received& packet) const noexcept {
        return sources_[read_of(packet)];
    }
    /// Who sent the current batch.
    [[nodiscard]] std::span<const SocketAddress> sources() const noexcept {
        return {sources_.data(), last_reads_};
    }
    [[nodiscard]] std::uint64_t error_count() const noexcept { return errors_; }

  private:
    static constexpr unsigned kMaxReads = 16;
    /// Merged reads are large: a few of them fill the cache and keep the sender waiting for ACKs.
    static constexpr unsigned kMaxMergedReads = 4;
    /// After this many empty polls the next packet probably comes alone, with someone waiting for
    /// it. Looking for a second one would delay it, so that is left to the next poll.
    static constexpr unsigned kSpinningPolls = 2;
    /// Twice what kernels merge into one read.
    static constexpr std::size_t kMaxSegments = 256;

    struct Read {
        iovec buffer{};
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
    };

    [[nodiscard]] static std::size_t read_stride(const Socket& socket) noexcept;
    [[nodiscard]] std::size_t read_of(const Received& packet) const noexcept;
    [[gnu::cold, gnu::noinline]] ReceivedBatch on_failure() noexcept;
    /// Like recvmmsg() for one message, but cheaper.
    int read_one() noexcept;
    /// Both append packets at `out`, and return the new end.
    Received* unpack(mmsghdr& message, Received* out) noexcept;
    static Received* split(std::byte* data, std::uint32_t length, std::uint32_t segment,
                           Received* out) noexcept;

    ErrorQueue& reports_;
    int fd_;
    std::uint32_t mtu_;
    std::size_t control_size_;
    unsigned next_reads_ = kMaxReads;
    unsigned last_reads_ = 0;
    std::uint64_t empty_polls_ = 0;
    std::uint64_t errors_ = 0;
    std::array<mmsghdr, kMaxReads> messages_{};
    std::array<Read, kMaxReads> reads_{};
    std::array<SocketAddress, kMaxReads> sources_{};
    std::vector<Received> packets_;
    Mapping memory_;
    std::size_t stride_;
    void* aside_;  ///< The one buffer that no read fills.
};

}  // namespace uct_ud::udp
