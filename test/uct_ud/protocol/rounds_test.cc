#include "uct_ud/protocol/rounds.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

class RoundsTest : public testing::Test {
  protected:
    static constexpr Nanos kDelay = 5 * kMicrosecond;

    void defer(std::uint32_t flows) {
        while (flows-- > 0) rounds.on_deferred();
    }
    /// Returns how many flows it wakes.
    std::uint32_t step(Nanos elapsed, std::uint64_t packets) {
        const std::uint32_t count = rounds.step(now += elapsed, traffic += packets);
        for (std::uint32_t i = 0; i < count; ++i) rounds.on_woken();
        return count;
    }

    Rounds rounds{kDelay};
    Nanos now = kSecond;
    std::uint64_t traffic = 0;
};

TEST_F(RoundsTest, APauseOfTheAckDelayWakesEveryFlowAFewAtATime) {
    defer(100);
    EXPECT_EQ(step(0, 100), 0U);
    EXPECT_EQ(rounds.due(), now + kDelay);
    EXPECT_EQ(step(kDelay, 0), Rounds::kMostAtOnce);
    EXPECT_TRUE(rounds.is_idle());
    EXPECT_EQ(step(1, 0), 100 - Rounds::kMostAtOnce);
    EXPECT_EQ(rounds.due(), kNever);
}

TEST_F(RoundsTest, ABusyInterfaceWakesOneFlowForSixteenPackets) {
    defer(4096);
    std::uint32_t woken = 0;
    for (int i = 0; i <= 1000; ++i) woken += step(kMicrosecond, 16);
    EXPECT_NEAR(woken, 1000, 4);
    EXPECT_TRUE(rounds.is_busy());
}

TEST_F(RoundsTest, ATrickleDoesNotKeepAFlowWaitingLong) {
    defer(1);
    const Nanos start = now;
    while (step(kMillisecond, 1) == 0) ASSERT_LT(now - start, 40 * kMillisecond);
}

TEST_F(RoundsTest, ALossEndsDeferringForAWhileButALongQueueTakesSeveral) {
    rounds.on_loss(traffic);
    EXPECT_TRUE(rounds.is_eager());
    step(kMicrosecond, 5000);
    EXPECT_FALSE(rounds.is_eager());
    defer(4096);
    rounds.on_loss(traffic);
    EXPECT_FALSE(rounds.is_eager());
    for (int i = 0; i < 32; ++i) rounds.on_loss(traffic);
    EXPECT_TRUE(rounds.is_eager());
}

}  // namespace
}  // namespace uct_ud
