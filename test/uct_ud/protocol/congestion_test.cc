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
