// Placing the bytes of a large message, in any order.
#include "uct_ud/ops/targets.h"

#include <gtest/gtest.h>

#include <numeric>

#include "support/payload.h"

namespace uct_ud::test {
namespace {

std::span<std::byte> room_of(std::string& text) { return std::as_writable_bytes(std::span{text}); }

TEST(Targets, FillAListOfBuffersInEveryOrder) {
    const std::string message = "abcdefghijkl";
    std::array<std::uint32_t, 4> offsets{0, 3, 6, 9};
    do {
        std::array<std::string, 7> parts{"", "....", "", "", ".", ".........", ""};
        std::vector<std::span<std::byte>> buffers;
        for (std::string& part : parts) buffers.push_back(room_of(part));
        Targets targets;
        ASSERT_TRUE(targets.assign(buffers, message.size()));
        for (const std::uint32_t offset : offsets)
            ASSERT_TRUE(targets.write(offset, bytes_of(message).subspan(offset, 3)));
        EXPECT_EQ(targets.missing(), 0U);
        EXPECT_EQ(std::accumulate(parts.begin(), parts.end(), std::string{}), message + "..");
    } while (std::ranges::next_permutation(offsets).found);
}

TEST(Targets, RefuseWhatLiesOutsideOrIsMoreThanIsMissing) {
    std::string text = "........";
    Targets targets;
    ASSERT_TRUE(targets.assign(std::array{room_of(text)}, 6));
    for (const std::uint32_t offset : {4U, 6U, 0x7fff'ffffU, 0x8000'0000U, ~0U})
        EXPECT_FALSE(targets.write(offset, bytes_of("xxx"))) << offset;
    EXPECT_TRUE(targets.write(2, bytes_of("cdef")));
    EXPECT_FALSE(targets.write(0, bytes_of("xxx")));
    EXPECT_EQ(targets.missing(), 2U);
    EXPECT_EQ(text, "..cdef..");
}

TEST(Targets, RefuseTheLastBytesUnlessTheyFillTheHole) {
    std::string text = "......";
    Targets targets;
    ASSERT_TRUE(targets.assign(std::array{room_of(text)}, text.size()));
    ASSERT_TRUE(targets.write(0, bytes_of("ab")) && targets.write(4, bytes_of("ef")));
    for (const std::uint32_t offset : {0U, 1U, 3U, 4U})
        EXPECT_FALSE(targets.write(offset, bytes_of("xx"))) << offset;
    EXPECT_TRUE(targets.write(2, bytes_of("cd")));
    EXPECT_EQ(text, "abcdef");
}

TEST(Targets, WithoutBuffersTakeNothing) {
    Targets targets;
    ASSERT_TRUE(targets.assign({}, 100));
    EXPECT_EQ(targets.missing(), 0U);
    EXPECT_FALSE(targets.write(0, bytes_of("x")));
}

// One buffer stands for all of the first 4 GiB.
TEST(Targets, AnOffsetWrapsOnceFourGibibytesAreNearerThanTheStart) {
    constexpr std::uint32_t kStep = 1U << 16U;
    std::vector<std::byte> scratch(kStep);
    const std::vector<std::byte> bytes(kStep);
    std::string tail = "....";
    std::vector<std::span<std::byte>> buffers((std::uint64_t{1} << 32U) / kStep, scratch);
    buffers.push_back(room_of(tail));
    Targets targets;
    ASSERT_TRUE(targets.assign(buffers, SIZE_MAX));
    ASSERT_TRUE(targets.write(1, bytes_of("x")));
    EXPECT_EQ(tail, "....");
    for (std::uint32_t offset = kStep; offset <= (1U << 31U) + kStep; offset += kStep)
        ASSERT_TRUE(targets.write(offset, bytes));
    ASSERT_TRUE(targets.write(~0U, bytes_of("abc")));
    ASSERT_TRUE(targets.write(3, bytes_of("d")));
    EXPECT_EQ(scratch.back(), std::byte{'a'});
    EXPECT_EQ(tail, "bc.d");
}

}  // namespace
}  // namespace uct_ud::test
