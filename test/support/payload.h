// Messages that say who sent them, to whom and in what order, and that show any change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace uct_ud::test {

struct Label {
    std::uint16_t sender = 0;
    std::uint16_t receiver = 0;
    std::uint32_t stream = 0;
    std::uint32_t counter = 0;
};

/// The label and the size. The rest of a payload is a pattern that depends on both.
inline constexpr std::size_t kMinPayload = 16;

/// Requires kMinPayload bytes.
void write_payload(std::span<std::byte> bytes, const Label& label);
/// Empty if a byte was changed, added or lost.
std::optional<Label> read_payload(std::span<const std::byte> bytes);

/// Bytes that depend on `seed` and on their offset, for buffers of any size.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed);
bool has_pattern(std::span<const std::byte> bytes, std::uint64_t seed);

inline std::span<const std::byte> bytes_of(std::string_view text) {
    return std::as_bytes(std::span{text});
}
inline std::string text_of(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace uct_ud::test
