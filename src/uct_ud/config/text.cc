#include "uct_ud/config/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace uct_ud::text {
namespace {

struct Unit {
    std::int64_t scale;
    std::string_view spellings;  ///< Separated by '|'; the first is the one that we write.
};

constexpr std::array<Unit, 6> kTimeUnits{{
    {3600 * kSecond, "h|hr|hour|hours"},
    {60 * kSecond, "min|m|mins|minute|minutes"},
    {kSecond, "s||sec|secs|second|seconds"},
    {kMillisecond, "ms|msec|millisecond|milliseconds"},
    {kMicrosecond, "us|usec|\u00b5s|microsecond|microseconds"},
    {1, "ns|nsec|nanosecond|nanoseconds"},
}};

constexpr std::array<Unit, 3> kSizeUnits{{
    {1, "|b|bytes"},
    {1 << 10, "k|kb|ki|kib"},
    {1 << 20, "m|mb|mi|mib"},
}};

bool is_one_of(std::string_view word, std::string_view spellings) noexcept {
    for (;;) {
        const std::size_t bar = spellings.find('|');
        if (spellings.substr(0, bar) == word) return true;
        if (bar == std::string_view::npos) return false;
        spellings.remove_prefix(bar + 1);
    }
}

std::optional<std::int64_t> find_scale(std::span<const Unit> units, std::string_view suffix) {
    const std::string word = fold(suffix);
    for (const Unit& unit : units) {
        if (is_one_of(word, unit.spellings)) return unit.scale;
    }
    return std::nullopt;
}

}  // namespace

std::string_view trim(std::string_view text) noexcept {
    constexpr std::string_view kBlanks = " \t\r\n";
    const std::size_t first = text.find_first_not_of(kBlanks);
    if (first == std::string_view::npos) return text.substr(0, 0);
    return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string_view> split_list(std::string_view text) {
    std::vector<std::string_view> items;
    while (!text.empty()) {
        const std::size_t size = std::min(text.find(','), text.size());
        if (const std::string_view item = trim(text.substr(0, size)); !item.empty())
            items.push_back(item);
        text.remove_prefix(std::min(size + 1, text.size()));
    }
    return items;
}

std::string fold(std::string_view text) {
    std::string folded{trim(text)};
    for (char& letter : folded) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
        if (letter == '-' || letter == ' ') letter = '_';
    }
    return folded;
}

std::string upper(std::string_view text) {
    std::string raised{text};
    for (char& letter : raised) {
        if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
    }
    return raised;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
    text = trim(text);
    const bool hex = text.starts_with("0x") || text.starts_with("0X");
    if (hex) text.remove_prefix(2);
    if (hex && text.starts_with('-')) return std::nullopt;
    const char* const end = text.data() + text.size();
    std::int64_t value = 0;
    const auto [rest, error] = std::from_chars(text.data(), end, value, hex ? 16 : 10);
    if (error != std::errc{}) return std::nullopt;
    const auto scale = find_scale(kSizeUnits, {rest, end});
    if (!scale || __builtin_mul_overflow(value, *scale, &value)) return std::nullopt;
    return value;
}

std::optional<Nanos> parse_duration(std::string_view text) {
    text = trim(text);
    if (fold(text) == "off") return 0;
    const char* const end = text.data() + text.size();
    double count = 0;
    const auto [rest, error] = std::from_chars(text.data(), end, count);
    if (error != std::errc{}) return std::nullopt;
    const auto scale = find_scale(kTimeUnits, {rest, end});
    if (!scale) return std::nullopt;
    const double nanos = count * static_cast<double>(*scale);
    constexpr double kLongest = 9e18;
    // A fraction of a nanosecond would turn into 0, which means "off".
    if (nanos == 0 || (nanos >= 1 && nanos < kLongest)) return std::llround(nanos);
    return std::nullopt;
}

std::optional<bool> parse_switch(std::string_view text) {
    const std::string word = fold(text);
    if (is_one_of(word, "on|yes|y|true|1")) return true;
    if (is_one_of(word, "off|no|n|false|0")) return false;
    return std::nullopt;
}

std::string format_duration(Nanos duration) {
    if (duration == 0) return "0";
    const Unit& unit = *std::find_if(kTimeUnits.begin(), kTimeUnits.end() - 1,
                                     [&](const Unit& each) { return duration % each.scale == 0; });
    return std::to_string(duration / unit.scale)
        .append(unit.spellings.substr(0, unit.spellings.find('|')));
}

}  // namespace uct_ud::text
