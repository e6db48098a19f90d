// Asking for cache lines before they are needed.
#pragma once

#include <cstdint>

namespace uct_ud {

inline void prefetch_bytes(const void* begin, const void* end) noexcept {
    constexpr std::uintptr_t kLine = 64;
    for (auto line = reinterpret_cast<std::uintptr_t>(begin) & ~(kLine - 1);
         line < reinterpret_cast<std::uintptr_t>(end); line += kLine) {
        __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
    }
}

}  // namespace uct_ud
