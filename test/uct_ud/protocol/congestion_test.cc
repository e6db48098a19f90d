// Congestion control, on made-up samples.
#include <gtest/gtest.h>

#include "uct_ud/protocol/congestion.h"

namespace uct_ud {
namespace {

constexpr Nanos kBase = 10 * kMicrosecond;
constexpr std::uint32_t kLoneCredit = 768;
constexpr std::uint32_t kCrowdCredit = 3;

struct SampledPath {
    void run(int rounds, Nanos delay, std::uint32_t credit) {
        for (int i = 0; i < rounds; ++i) {
            congestion.on_in_flight(congestion.window());
            congestion.on_delivered(congestion.window());
            rtt.add(delay);
            congestion.on_sample({now += delay, delay, delay, credit}, rtt);
        }
    }

    RttEstimator rtt{kBase, kBase};
    Congestion congestion{512, 32 * kMicrosecond};
    Nanos now = 0;
};

SampledPath at_full_window() {
    SampledPath path;
    path.run(10, kBase, kLoneCredit);
    return path;
}

TEST(Congestion, DoublesUpToItsLimitWhileThereIsNoQueue) {
    SampledPath path;
    for (const std::uint32_t expected : {32U, 64U, 128U, 256U, 512U, 512U}) {
        path.run(1, kBase, kLoneCredit);
        EXPECT_EQ(path.congestion.window(), expected);
    }
}

TEST(Congestion, ALongQueueHalvesItOnceInARoundTrip) {
    constexpr Nanos kLong = 100 * kBase;
    SampledPath path = at_full_window();
    path.run(1, kLong, kLoneCredit);
    EXPECT_EQ(path.congestion.window(), 256U);
    path.congestion.on_delivered(1);
    path.congestion.on_sample({path.now + kLong / 2, kLong, kLong, kLoneCredit}, path.rtt);
    EXPECT_EQ(path.congestion.window(), 256U);
    path.run(1, kLong, kLoneCredit);
    EXPECT_EQ(path.congestion.window(), 128U);
}

TEST(Congestion, WaitingAtAHostIsNoQueue) {
    SampledPath path = at_full_window();
    path.congestion.on_delivered(512);
    EXPECT_TRUE(path.congestion.on_sample(
        {.now = kSecond, .rtt = 100 * kBase, .fabric_rtt = kBase, .credit = kLoneCredit},
        path.rtt));
    EXPECT_EQ(path.congestion.window(), 512U);
}

TEST(Congestion, ASprayedWindowFollowsTheMeanQueueAndNotThatOfOnePath) {
    const auto window_after = [](Nanos delay, Nanos mean_queue) {
        SampledPath path = at_full_window();
        path.congestion.on_delivered(512);
        path.congestion.on_sample({kSecond, delay, delay, kLoneCredit, mean_queue}, path.rtt);
        return path.congestion.window();
    };
    EXPECT_EQ(window_after(100 * kBase, 0), 512U);
    EXPECT_EQ(window_after(kBase, 100 * kBase), 256U);
}

TEST(Congestion, LossCutsItOnlyWithAQueueOrIfItIsHeavy) {
    const auto window_after = [](std::uint32_t lost, Nanos delay) {
        SampledPath path = at_full_window();
        path.congestion.on_lost(lost);
        path.run(1, delay, kLoneCredit);
        return path.congestion.window();
    };
    EXPECT_EQ(window_after(25, kBase), 512U);
    EXPECT_EQ(window_after(0, 3 * kBase), 512U);
    EXPECT_EQ(window_after(1, 3 * kBase), 256U);
    EXPECT_LT(window_after(250, kBase), 400U);
}

TEST(Congestion, JitterDoesNotTakeALoneSenderBelowTwoPackets) {
    SampledPath path;
    for (int i = 0; i < 50; ++i) {
        path.run(9, 20 * kBase, kLoneCredit);
        EXPECT_EQ(path.congestion.pause(), 0);
        EXPECT_GE(path.congestion.window(), 2U);
        path.run(1, kBase, kLoneCredit);
    }
}

TEST(Congestion, OneOfACrowdGoesBelowOnePacketAndComesBack) {
    SampledPath path;
    path.run(10, 10 * kBase, kCrowdCredit);
    EXPECT_GT(path.congestion.pause(), 10 * kBase);
    path.run(60, kBase, kLoneCredit);
    EXPECT_EQ(path.congestion.pause(), 0);
    EXPECT_GE(path.congestion.window(), Congestion::kFirstWindow);
}

TEST(Congestion, ASprayedWindowTakesUpWhatAnIncastLeavesWithinSevenRoundTrips) {
    SampledPath path;
    path.run(5, 10 * kBase, kLoneCredit);
    ASSERT_EQ(path.congestion.window(), 2U);
    for (int round = 0; round < 7; ++round) {
        path.congestion.on_in_flight(path.congestion.window());
        path.congestion.on_delivered(path.congestion.window());
        path.congestion.on_sample({path.now += kBase, kBase, kBase, kLoneCredit, 0}, path.rtt);
    }
    EXPECT_GE(path.congestion.window(), 8U);
}

TEST(Congestion, OneOfACrowdThatLosesABurstKeepsLittleMoreThanWhatArrived) {
    const auto window_after_burst = [](std::uint32_t credit) {
        SampledPath path;
        path.congestion.on_delivered(1);
        path.congestion.on_lost(15);
        path.congestion.on_sample({kBase, kBase, kBase, credit}, path.rtt);
        return path.congestion.window();
    };
    EXPECT_EQ(window_after_burst(kCrowdCredit), 3U);
    EXPECT_GE(window_after_burst(kLoneCredit), Congestion::kFirstWindow);
}

TEST(Congestion, APathThatBecomesLongerIsLearnt) {
    for (const std::uint32_t credit : {kLoneCredit, kCrowdCredit}) {
        SampledPath path;
        path.run(200, 20 * kBase, credit);
        EXPECT_EQ(path.rtt.min(), 20 * kBase);
        EXPECT_EQ(path.congestion.window(), 512U);
    }
}

// Below 8 packets, the window has every packet ask for an ACK of its own.
TEST(Congestion, InAPingPongItRecoversFromStrayDelaysAndGrowsNoFurther) {
    constexpr Nanos kShort = 2 * kMicrosecond;
    Congestion congestion{512, 32 * kMicrosecond};
    RttEstimator estimator{kShort, kShort};
    Nanos now = 0;
    const auto round_trips = [&](int count, Nanos rtt) {
        for (int i = 0; i < count; ++i) {
            now += rtt;
            congestion.on_in_flight(1);
            congestion.on_delivered(1);
            congestion.on_sample({.now = now, .rtt = rtt, .fabric_rtt = rtt}, estimator);
        }
    };
    round_trips(3, kMillisecond);
    ASSERT_LT(congestion.window(), Congestion::kFirstWindow / 2);
    round_trips(1000, kShort);
    EXPECT_GE(congestion.window(), Congestion::kFirstWindow);
    EXPECT_LT(congestion.window(), 2 * Congestion::kFirstWindow);
}

}  // namespace
}  // namespace uct_ud
