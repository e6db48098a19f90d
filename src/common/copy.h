// Copying a message without a call, if it is tiny.
#pragma once

#include <cstring>
#include <span>

namespace uct_ud {

/// Two moves copy it, and it fits any MTU.
[[nodiscard]] inline bool is_tiny(std::span<const std::byte> data) noexcept {
    return data.size() - 8 <= 8;
}

inline void copy_bytes(std::byte* to, std::span<const std::byte> from) noexcept {
    const std::size_t size = from.size();
    if (is_tiny(from)) [[likely]] {
        std::memcpy(to, from.data(), 8);
        std::memcpy(to + size - 8, from.data() + size - 8, 8);
    } else if (size > 0) {
        std::memcpy(to, from.data(), size);
    }
}

}  // namespace uct_ud
