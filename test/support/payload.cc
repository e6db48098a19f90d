#include "support/payload.h"

#include <cstring>

namespace uct_ud::test {
namespace {

struct Head {
    Label label;
    std::uint32_t size = 0;
};
static_assert(sizeof(Head) == kMinPayload);

std::uint64_t word_at(std::uint64_t seed, std::size_t offset) {
    const std::uint64_t word = (seed * 0x9e37'79b9'7f4a'7c15 + offset + 1) * 0xbf58'476d'1ce4'e5b9;
    return word ^ word >> 32U;
}

std::uint64_t seed_of(const Label& label) {
    return ((std::uint64_t{label.sender} * 65'537 + label.receiver) * 65'537 + label.stream) *
               0x1'0000'000f +
           label.counter;
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) {
    std::size_t offset = 0;
    for (; offset + 8 <= bytes.size(); offset += 8) {
        const std::uint64_t word = word_at(seed, offset);
        std::memcpy(&bytes[offset], &word, 8);
    }
    const std::uint64_t last = word_at(seed, offset);
    if (offset < bytes.size()) std::memcpy(&bytes[offset], &last, bytes.size() - offset);
}

bool has_pattern(std::span<const std::byte> bytes, std::uint64_t seed) {
    std::size_t offset = 0;
    for (; offset + 8 <= bytes.size(); offset += 8) {
        const std::uint64_t word = word_at(seed, offset);
        if (std::memcmp(&bytes[offset], &word, 8) != 0) return false;
    }
    const std::uint64_t last = word_at(seed, offset);
    return offset == bytes.size() || std::memcmp(&bytes[offset], &last, bytes.size() - offset) == 0;
}

void write_payload(std::span<std::byte> bytes, const Label& label) {
    const Head head{label, static_cast<std::uint32_t>(bytes.size())};
    std::memcpy(bytes.data(), &head, sizeof head);
    fill_pattern(bytes.subspan(sizeof head), seed_of(label));
}

std::optional<Label> read_payload(std::span<const std::byte> bytes) {
    Head head;
    if (bytes.size() < sizeof head) return std::nullopt;
    std::memcpy(&head, bytes.data(), sizeof head);
    if (head.size != bytes.size() ||
        !has_pattern(bytes.subspan(sizeof head), seed_of(head.label))) {
        return std::nullopt;
    }
    return head.label;
}

}  // namespace uct_ud::test
