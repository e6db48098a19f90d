// The congestion window alone, fed round trips by hand.
#include "uct_ud/protocol/congestion.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

// Below 8 packets, the window has every packet ask for an ACK of its own.
TEST(CongestionWindow, InAPingPongItRecoversFromStrayDelaysAndGrowsNoFurther) {
    constexpr Nanos kBase = 2 * kMicrosecond;
    Congestion congestion{512, 32 * kMicrosecond};
    RttEstimator estimator{kBase, kBase};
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
    round_trips(1000, kBase);
    EXPECT_GE(congestion.window(), Congestion::kFirstWindow);
    EXPECT_LT(congestion.window(), 2 * Congestion::kFirstWindow);
}

}  // namespace
}  // namespace uct_ud
