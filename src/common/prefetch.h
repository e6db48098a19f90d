// Asking for cache lines before they are needed.
#pragma once

#include <cstddef>

namespace uct_ud {

inline constexpr std::size_t kCacheLine = 64;

inline void prefetch_line(const void* address) noexcept {
    __builtin_prefetch(address, 1);
    asm volatile("");  // GCC deletes the calls of a function that only prefetches
}

/// Unrolls where the distance is a constant.
inline void prefetch_bytes(const void* begin, const void* end) noexcept {
    const auto* bytes = static_cast<const std::byte*>(begin);
    const auto last = static_cast<std::size_t>(static_cast<const std::byte*>(end) - bytes) - 1;
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < last; offset += kCacheLine) prefetch_line(bytes + offset);
    prefetch_line(bytes + last);
}

}  // namespace uct_ud
