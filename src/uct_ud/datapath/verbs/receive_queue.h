// Keeps the device supplied with receive buffers, and lends out the ones that it has filled.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/errors.h"
#include "uct_ud/datapath/verbs/sizes.h"

namespace uct_ud::verbs {

/// A buffer is known by the address of its GRH, which is also its wr_id. It is either in
/// circulation (posted, used or waiting) or out of it (spare, retained or set aside).
///
/// A used buffer goes straight into the next link of a prebuilt chain. The chain is posted at the
/// start of a later poll, when the replies to its packets have already left.
class ReceiveQueue {
  public:
    explicit ReceiveQueue(Faults& faults) noexcept : faults_{faults} {}
    ReceiveQueue(const ReceiveQueue&) = delete;
    ReceiveQueue& operator=(const ReceiveQueue&) = delete;
    ~ReceiveQueue() = default;

    /// `memory` holds Sizes::receive_bytes(). Posts nothing. May throw std::bad_alloc.
    void open(ibv_qp* qp, const ibv_mr& memory, const Sizes& sizes);
    /// Fills a queue pair that has just left RESET; the current batch stays valid. Returns 0, or
    /// an errno value if some buffers still wait.
    [[nodiscard]] int fill() noexcept;
    /// How many receives are posted at the least, once a poll has returned.
    [[nodiscard]] std::uint32_t guaranteed_depth() const noexcept;

    ReceivedBatch poll() noexcept {
        if (used_ >= detour_at_) [[unlikely]] {
            return poll_with_upkeep();
        }
        return poll_device();
    }
    /// Ends the current batch, and tells whether the next poll() has something.
    [[nodiscard]] bool peek() noexcept;

    const std::byte* retain(const Received& packet) noexcept;
    void release(const std::byte* retained) noexcept;
    void set_aside(const Received& packet) noexcept;

    /// For when the queue pair has been destroyed.
    void detach() noexcept;

  private:
    using Buffer = std::uint64_t;

    static constexpr std::uint32_t kMaxPollBatch = 64;
    static constexpr std::uint32_t kMaxRepostBatch = 16;
    static constexpr std::uint32_t kMaxUsed = kMaxPollBatch + kMaxRepostBatch;

    struct Link {
        ibv_recv_wr request;
        ibv_sge target;

        void point_at(Buffer buffer) noexcept { request.wr_id = target.addr = buffer; }
    };

    ReceivedBatch poll_device() noexcept {
        const int count = ibv_poll_cq(cq_, poll_batch_, completions_.data());
        if (count == 0) return {};
        if (count != 1 || !lend_one(completions_[0], batch_[0], chain_[used_])) return lend(count);
        batch_start_ = used_++;
        return {batch_.data(), 1, poll_batch_ > 1};
    }
    /// Huge if there is less than a GRH. Older Broadcom providers leave a VLAN tag above 14 bits.
    static std::uint32_t datagram_length(const ibv_wc& completion) noexcept {
        return (completion.byte_len & 0x3fffU) - kGrhSize;
    }
    static bool holds_datagram(const ibv_wc& completion) noexcept {
        return completion.status == IBV_WC_SUCCESS &&
               datagram_length(completion) <= kReceiveCapacity;
    }
    static const std::byte* datagram_in(Buffer buffer) noexcept {
        return reinterpret_cast<const std::byte*>(buffer + kGrhSize);
    }
    static bool lend_one(const ibv_wc& completion, Received& packet, Link& link) noexcept {
        if (!holds_datagram(completion)) [[unlikely]] {
            return false;
        }
        const Buffer buffer = completion.wr_id;
        packet.length = datagram_length(completion);
        packet.data = datagram_in(buffer);
        link.point_at(buffer);
        return true;
    }
    [[gnu::noinline]] ReceivedBatch poll_with_upkeep() noexcept;
    [[gnu::noinline]] ReceivedBatch lend(int count) noexcept;
    [[gnu::cold, gnu::noinline]] ReceivedBatch lend_around_failures(int count) noexcept;
    /// Takes the packet's buffer out of circulation, and puts `substitute` in.
    void replace(const Received& packet, Buffer substitute) noexcept;
    void repost() noexcept;
    void repost_used() noexcept;
    [[gnu::cold]] int post_waiting() noexcept;
    void plan_detour() noexcept;
    [[nodiscard]] std::size_t index_of(Buffer buffer) const noexcept {
        return (buffer - first_buffer_) / stride_;
    }

    ibv_cq* cq_ = nullptr;
    std::uint32_t used_ = 0;         ///< The links of `chain_` that hold a buffer.
    std::uint32_t detour_at_ = 0;    ///< `repost_batch_`, or 0 while every poll needs upkeep.
    std::uint32_t batch_start_ = 0;  ///< The link of the current batch's first packet.
    int poll_batch_ = 1;
    std::uint32_t repost_batch_ = 1;
    int peeked_ = 0;  ///< What ibv_poll_cq() returned to peek().
    ibv_qp* qp_ = nullptr;

    std::array<ibv_wc, kMaxPollBatch> completions_{};
    std::array<Received, kMaxPollBatch> batch_{};
    std::array<Link, kMaxUsed> chain_{};

    Buffer first_buffer_ = 0;
    std::uint32_t stride_ = 0;
    std::uint32_t slots_ = 0;
    Buffer aside_ = 0;
    std::vector<Buffer> spares_;
    std::vector<Buffer> waiting_;  ///< To be posted: after a reset, or after the device refused.
    std::vector<std::uint8_t> circulating_;
    Faults& faults_;
};

}  // namespace uct_ud::verbs
