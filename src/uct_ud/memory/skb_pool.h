// The send buffers of an interface.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "common/block_cache.h"
#include "common/mapping.h"
#include "common/poison.h"
#include "uct_ud/memory/skb.h"

namespace uct_ud {

/// A fixed number of pinned ones, in one mapping; the most recently used is handed out first, as it
/// is in cache. Packets that must not hold one of those wait in overflow skbs on the heap.
class SkbPool {
  public:
    /// May throw std::bad_alloc.
    Error allocate(std::uint32_t count, std::uint32_t mtu, std::size_t overflow_limit = 0);
    /// To be registered before the first take().
    [[nodiscard]] std::span<const std::byte> memory() const noexcept {
        return {mapping_.data(), mapping_.size()};
    }
    /// Fills the pool with buffers that have this registration key.
    void fill(std::uint32_t key) noexcept;

    /// Requires available() > 0.
    [[nodiscard]] Skb& take() noexcept {
        Skb& skb = take_front(free_);
        ++takes_;
        skb.marks = {};
        unpoison(skb.data(), stride_);
        return skb;
    }

    [[nodiscard]] std::uint32_t available() const noexcept { return returns_ - takes_; }
    /// Changes whenever a buffer comes back.
    [[nodiscard]] std::uint32_t returns() const noexcept { return returns_; }
    [[nodiscard]] std::uint32_t in_use() const noexcept { return count_ - available(); }

    /// An overflow skb with the packet of `pinned`, or null if there is no memory.
    [[nodiscard]] Skb* copy_to_overflow(const Skb& pinned) noexcept;
    [[nodiscard]] std::size_t overflow_bytes() const noexcept { return overflow_bytes_; }
    /// What remains of the limit. The caller decides who may go beyond it.
    [[nodiscard]] std::size_t overflow_room() const noexcept {
        return overflow_limit_ - std::min(overflow_limit_, overflow_bytes_);
    }
    void trim() noexcept { blocks_->trim(); }

  private:
    friend class SendLedger;

    void put(Skb& skb) noexcept {
        if (skb.is_overflow()) [[unlikely]]
            return put_overflow(skb);
        poison(skb.data(), stride_);
        free_.push_front(skb);
        ++returns_;
    }

    void put_overflow(Skb& skb) noexcept {
        overflow_bytes_ -= skb.marks.overflow_bytes;
        blocks_->put(&skb, skb.marks.overflow_bytes);
    }

    Stack<Skb> free_;
    std::uint32_t takes_ = 0;
    std::uint32_t returns_ = 0;
    std::uint32_t count_ = 0;
    std::size_t stride_ = 0;
    std::size_t overflow_bytes_ = 0;
    std::size_t overflow_limit_ = 0;
    std::unique_ptr<BlockCache> blocks_;
    Mapping mapping_;
    std::unique_ptr<Skb[]> skbs_;
};

}  // namespace uct_ud
