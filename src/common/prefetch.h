// Asking for cache lines before they are needed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uct_ud {

inline constexpr std::size_t kCacheLine = 64;

inline void prefetch_line(const void* address) noexcept {
    __builtin_prefetch(address, 1);
    asm volatile("");  // GCC deletes the calls of a function that only prefetches
}

inline void prefetch_bytes(const void* begin, const void* end) noexcept {
    for (auto line = reinterpret_cast<std::uintptr_t>(begin) & ~(kCacheLine - 1);
         line < reinterpret_cast<std::uintptr_t>(end); line += kCacheLine) {
        prefetch_line(reinterpret_cast<const void*>(line));
    }
}

}  // namespace uct_ud
