#include "uct_ud/protocol/reassembly.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace uct_ud {
namespace {

constexpr std::size_t kHalf = wire::kFragmentUnit;

/// Adds one half of a packet whose body is its PSN over and over. Returns whether that completes
/// it.
bool add_half(Reassembly& reassembly, std::uint8_t psn, std::size_t half) {
    std::vector datagram(wire::kFragmentOverhead + kHalf, std::byte{psn});
    wire::write_fragment(datagram.data(), {.psn = Psn{psn}}, half * kHalf, 2 * kHalf);
    const auto packet = reassembly.add(datagram, *wire::read_fragment(datagram));
    if (!packet) return false;
    EXPECT_EQ(wire::read_header(packet->bytes().data()).type, wire::Type::kMessage);
    EXPECT_EQ(std::ranges::count(packet->bytes().subspan(wire::kHeaderSize), std::byte{psn}),
              std::ptrdiff_t{2 * kHalf});
    return true;
}

TEST(Reassembly, AFragmentThatComesTwiceFillsNoHole) {
    ReassemblyBudget budget{0};
    Reassembly reassembly{budget};
    EXPECT_FALSE(add_half(reassembly, 1, 1));
    EXPECT_FALSE(add_half(reassembly, 1, 1));
    EXPECT_TRUE(add_half(reassembly, 1, 0));
    EXPECT_TRUE(reassembly.empty());
}

TEST(Reassembly, APeerThatHoldsTheWholeBudgetLeavesEveryOtherOnePacket) {
    ReassemblyBudget budget{2};
    Reassembly greedy{budget};
    Reassembly other{budget};
    for (std::uint8_t psn = 1; psn <= 9; ++psn) EXPECT_FALSE(add_half(greedy, psn, 0));
    for (const std::uint8_t psn : std::array<std::uint8_t, 2>{1, 2}) add_half(other, psn, 0);
    EXPECT_TRUE(add_half(other, 2, 1));
    EXPECT_FALSE(add_half(other, 1, 1));  // its first half had to give way

    for (const std::uint8_t psn : std::array<std::uint8_t, 3>{1, 2, 9}) {
        EXPECT_TRUE(add_half(greedy, psn, 1));
    }
    EXPECT_TRUE(greedy.empty());
    add_half(other, 3, 0);
    EXPECT_TRUE(add_half(other, 1, 0));  // the budget has come back
}

TEST(Reassembly, PacketsThatArrivedWholeAreGivenUp) {
    ReassemblyBudget budget{8};
    Reassembly reassembly{budget};
    for (std::uint8_t psn = 1; psn <= 3; ++psn) add_half(reassembly, psn, 0);
    reassembly.drop_before(Psn{3});
    EXPECT_TRUE(add_half(reassembly, 3, 1));
    EXPECT_TRUE(reassembly.empty());
}

}  // namespace
}  // namespace uct_ud
