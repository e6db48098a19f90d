// Heap blocks of many sizes that come and go often.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "common/intrusive.h"
#include "common/poison.h"
#include "common/prefetch.h"

namespace uct_ud {

/// Keeps freed blocks, by size class, for the next ones. Blocks are aligned to a cache line.
class BlockCache {
  public:
    static constexpr std::size_t kAlignment = 64;
    static constexpr std::size_t kLargest = std::size_t{256} << 10U;

    explicit BlockCache(std::size_t most_cached_bytes) noexcept : limit_{most_cached_bytes} {}
    BlockCache(const BlockCache&) = delete;
    BlockCache& operator=(const BlockCache&) = delete;
    ~BlockCache() { trim(); }

    /// The size of the block that holds `size` bytes: at most a quarter more, or a cache line.
    [[nodiscard]] static constexpr std::size_t round_up(std::size_t size) noexcept {
        const std::size_t step = std::max(kAlignment, std::bit_floor(size) / 4);
        return (size + step - 1) & ~(step - 1);
    }

    /// Null if there is no memory. Requires a size from round_up(), of at most kLargest.
    [[nodiscard]] void* take(std::size_t size) noexcept {
        assert(size == round_up(size) && size <= kLargest);
        Stack<Spare>& spares = spares_[class_of(size)];
        if (spares.empty()) return ::operator new(size, std::align_val_t{kAlignment}, std::nothrow);
        cached_ -= size;
        void* block = &take_front(spares);
        unpoison(block, size);
        // The next one may have lain idle for long, and a post waits for the stores into it.
        if (!spares.empty() && size <= kLargestPrefetched) {
            const auto* next = reinterpret_cast<const std::byte*>(&spares.front());
            prefetch_bytes(next, next + size);
        }
        return block;
    }
    void put(void* block, std::size_t size) noexcept {
        if (cached_ + size > limit_) return ::operator delete(block, std::align_val_t{kAlignment});
        Spare* spare = new (block) Spare;
        spares_[class_of(size)].push_front(*spare);
        poison(spare + 1, size - sizeof(Spare));
        cached_ += size;
    }
    /// Gives the cached blocks back to the heap.
    void trim() noexcept {
        for (std::size_t size = kAlignment; cached_ > 0; size = round_up(size + 1)) {
            while (!spares_[class_of(size)].empty()) {
                ::operator delete(take(size), std::align_val_t{kAlignment});
            }
        }
    }

  private:
    struct Spare : QueueLink {};

    static constexpr std::size_t kLargestPrefetched = 12 << 10U;

    /// Numbers the results of round_up(): four for each power of two.
    [[nodiscard]] static std::size_t class_of(std::size_t size) noexcept {
        const auto width = static_cast<std::size_t>(std::bit_width(size));
        return 4 * width + (size >> (width - 3) & 3U);
    }

    std::size_t cached_ = 0;
    std::size_t limit_;
    std::array<Stack<Spare>, 4 * std::bit_width(kLargest) + 1> spares_;
};

}  // namespace uct_ud
