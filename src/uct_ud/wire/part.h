// The packets of a message that does not fit one.
#pragma once

#include <optional>

#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

inline constexpr std::size_t kMaxEagerSize = std::size_t{128} << 10U;

/// Follows the header: offset u32, size u32. The bytes come after it.
struct Part {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;  ///< Of the whole message.
};
inline constexpr std::size_t kPartSize = 8;
/// What each part but the last holds at the least.
inline constexpr std::size_t kShortestPart = 128;
static_assert(kHeaderSize + kPartSize + kShortestPart <= kMinMtu);

inline void write_part(std::byte* at, Part part) noexcept {
    store(at, part.offset);
    store(at + 4, part.size);
}

/// Empty if it is malformed.
[[nodiscard]] inline std::optional<Part> read_part(std::span<const std::byte> body) noexcept {
    if (body.size() <= kPartSize) return std::nullopt;
    const Part part{load<std::uint32_t>(body.data()), load<std::uint32_t>(&body[4])};
    const std::size_t length = body.size() - kPartSize;
    const std::size_t end = part.offset + length;
    const bool valid = part.size <= kMaxEagerSize &&
                       (end == part.size || (end < part.size && length >= kShortestPart));
    return valid ? std::optional{part} : std::nullopt;
}

}  // namespace uct_ud::wire
