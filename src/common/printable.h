// Text that someone else has chosen.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

namespace uct_ud {

/// All but printable ASCII becomes '?', so that a text can neither forge a line of a log nor
/// command a terminal.
[[nodiscard]] constexpr char printable_letter(char letter) noexcept {
    return letter >= ' ' && letter <= '~' ? letter : '?';
}

/// NUL-terminated and cut to fit.
template <std::size_t kSize>
[[nodiscard]] std::array<char, kSize> printable(std::string_view text) noexcept {
    std::array<char, kSize> safe{};
    std::ranges::transform(text.substr(0, kSize - 1), safe.begin(), printable_letter);
    return safe;
}

[[nodiscard]] inline std::string printable_line(std::string text) noexcept {
    std::ranges::transform(text, text.begin(), printable_letter);
    return text;
}

[[nodiscard]] inline std::string_view as_text(std::span<const std::byte> bytes) noexcept {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace uct_ud
