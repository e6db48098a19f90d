// The sender's and receiver's policies, on made-up samples.
#include <gtest/gtest.h>

#include "uct_ud/core/poll_pacer.h"
#include "uct_ud/core/stopwatch.h"
#include "uct_ud/protocol/congestion.h"

namespace uct_ud {
namespace {

constexpr Nanos kBase = 10 * kMicrosecond;
constexpr std::uint32_t kLoneCredit = 768;
constexpr std::uint32_t kCrowdCredit = 3;

struct Path {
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
    Path path;
    for (int i = 0; i < 50; ++i) {
        path.run(9, 20 * kBase, kLoneCredit);
        EXPECT_EQ(path.congestion.pause(), 0);
        EXPECT_GE(path.congestion.window(), 2U);
        path.run(1, kBase, kLoneCredit);
    }
}

TEST(Congestion, OneOfACrowdGoesBelowOnePacketAndComesBack) {
    Path path;
    path.run(10, 10 * kBase, kCrowdCredit);
    EXPECT_GT(path.congestion.pause(), 10 * kBase);
    path.run(60, kBase, kLoneCredit);
    EXPECT_EQ(path.congestion.pause(), 0);
    EXPECT_GE(path.congestion.window(), Congestion::kFirstWindow);
}

TEST(Congestion, APathThatBecomesLongerIsLearnt) {
    for (const std::uint32_t credit : {kLoneCredit, kCrowdCredit}) {
        Path path;
        path.run(200, 20 * kBase, credit);
        EXPECT_EQ(path.rtt.min(), 20 * kBase);
        EXPECT_EQ(path.congestion.window(), 512U);
    }
}

TEST(PollPacer, OnlyALongStreamWithoutRepliesOrGapsCounts) {
    PollPacer pacer;
    for (std::uint64_t replies = 1; replies < 100; ++replies) pacer.on_packets(64, replies);
    EXPECT_FALSE(pacer.in_stream());
    for (int i = 0; i < 5; ++i) pacer.on_packets(64, 100);
    EXPECT_TRUE(pacer.in_stream());
    for (int i = 0; i < 1000; ++i) pacer.on_empty_poll();
    pacer.on_packets(64, 100);
    EXPECT_FALSE(pacer.in_stream());
}

TEST(PollPacer, ARestEndsByTimeOrByASend) {
    PollPacer pacer;
    pacer.rest_from(kSecond);
    EXPECT_TRUE(pacer.keep_resting(kSecond + PollPacer::kRest - 1, 0));
    EXPECT_FALSE(pacer.keep_resting(kSecond + PollPacer::kRest, 0));
    pacer.rest_from(2 * kSecond);
    EXPECT_FALSE(pacer.keep_resting(2 * kSecond, 1));
}

struct SteppingClock final : Clock {
    std::uint64_t read() noexcept override { return now += step; }
    void sleep(Nanos /*duration*/) noexcept override {}
    std::uint64_t now = 0;
    std::uint64_t step = 0;
};

TEST(Stopwatch, OnlyACallerThatSpinsSkipsReadings) {
    SteppingClock clock;
    Stopwatch time{clock, true};
    const auto skips_in_100_calls = [&](std::uint64_t step) {
        clock.step = step;
        int skips = 0;
        for (int i = 0; i < 100; ++i) {
            if (time.may_skip_reading())
                ++skips;
            else
                time.read_in_loop();
        }
        return skips;
    };
    EXPECT_EQ(skips_in_100_calls(1'000'000), 0);
    EXPECT_GT(skips_in_100_calls(100), 50);
    EXPECT_LE(skips_in_100_calls(1'000'000), 3);
}

TEST(Stopwatch, TwoReadingsInOneCallAreNotASpin) {
    SteppingClock clock;
    Stopwatch time{clock, true};
    for (int call = 0; call < 100; ++call) {
        clock.step = 1'000'000;
        time.read();
        clock.step = 100;
        time.read_in_loop();
    }
    EXPECT_FALSE(time.may_skip_reading());
}

}  // namespace
}  // namespace uct_ud
