#include "uct_ud/protocol/clock_skips.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

class ClockSkipsTest : public testing::Test {
  protected:
    static constexpr Nanos kGap = 2500;

    /// Returns how many of the calls read the clock.
    int call(int count, Nanos interval) {
        int readings = 0;
        for (; count > 0; --count) {
            now += interval;
            if (skips.take()) continue;
            skips.on_reading(now);
            ++readings;
        }
        return readings;
    }

    ClockSkips skips{kGap};
    Nanos now = 0;
};

TEST_F(ClockSkipsTest, ACallerThatSpinsReadsOnceInEightCalls) {
    call(2000, 20);
    EXPECT_EQ(call(800, 20), 100);
}

TEST_F(ClockSkipsTest, ReadingsStayAboutAGapApart) {
    call(2000, kGap / 3);
    EXPECT_NEAR(call(3000, kGap / 3), 1000, 20);
}

TEST_F(ClockSkipsTest, ACallerThatSlowsDownIsLateOnlyOnce) {
    call(2000, 20);
    EXPECT_GE(call(ClockSkips::kMostInARow + 1, kMillisecond), 1);
    EXPECT_EQ(call(100, kMillisecond), 100);
}

TEST_F(ClockSkipsTest, ShortBurstsBetweenSleepsSkipNothing) {
    for (int burst = 0; burst < 100; ++burst) ASSERT_EQ(call(1, kMillisecond) + call(20, 20), 21);
}

}  // namespace
}  // namespace uct_ud
