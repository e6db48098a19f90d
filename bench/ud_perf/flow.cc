#include "flow.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace ud_perf {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

std::uint64_t scramble(std::uint64_t value) {
    value *= 0x9e37'79b9'7f4a'7c15;
    return value ^ (value >> 29U);
}

}  // namespace

Pattern::Pattern(std::uint32_t flow, std::uint64_t number)
    : key_{scramble(scramble(flow + 1ULL) + number)} {}

std::uint64_t Pattern::word_at(std::size_t offset) const {
    return htole64(scramble(key_ + offset));
}

void Pattern::fill(std::span<std::byte> bytes) const {
    std::size_t offset = 0;
    for (; offset + kWord <= bytes.size(); offset += kWord) {
        const std::uint64_t word = word_at(offset);
        std::memcpy(&bytes[offset], &word, kWord);
    }
    if (offset < bytes.size()) {
        const std::uint64_t word = word_at(offset);
        std::memcpy(&bytes[offset], &word, bytes.size() - offset);
    }
}

std::optional<std::size_t> Pattern::find_error(std::span<const std::byte> bytes) const {
    std::size_t offset = 0;
    for (; offset + kWord <= bytes.size(); offset += kWord) {
        const std::uint64_t word = word_at(offset);
        if (std::memcmp(&bytes[offset], &word, kWord) != 0) break;
    }
    // What is left is the first wrong word, or the part of a word at the end.
    const auto expected = std::bit_cast<std::array<std::byte, kWord>>(word_at(offset));
    for (std::size_t i = 0; i < std::min(kWord, bytes.size() - offset); ++i) {
        if (bytes[offset + i] != expected.at(i)) return offset + i;
    }
    return std::nullopt;
}

}  // namespace ud_perf
