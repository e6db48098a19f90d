// Forgiving text forms of the values that settings take. Independent of the locale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"

namespace uct_ud::text {

[[nodiscard]] std::string_view trim(std::string_view text) noexcept;
/// The trimmed items between commas, without empty ones.
[[nodiscard]] std::vector<std::string_view> split_list(std::string_view text);
/// Trimmed, in lower case, and with '-' and ' ' as '_'.
[[nodiscard]] std::string fold(std::string_view text);
[[nodiscard]] std::string upper(std::string_view text);
/// How many single letters must be added, removed or replaced to turn one into the other.
[[nodiscard]] std::size_t edit_distance(std::string_view from, std::string_view to);

/// "12", "-1", "0x7fff", or with a binary multiple: "4k", "1 MiB".
[[nodiscard]] std::optional<std::int64_t> parse_integer(std::string_view text);
/// "2s", "1.5 ms", "off". A bare number is seconds.
[[nodiscard]] std::optional<Nanos> parse_duration(std::string_view text);
[[nodiscard]] std::optional<bool> parse_switch(std::string_view text);

/// In the largest unit that loses nothing.
[[nodiscard]] std::string format_duration(Nanos duration);

}  // namespace uct_ud::text
