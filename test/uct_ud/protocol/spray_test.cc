// The choice of paths, on made-up arrivals, losses and delays.
#include "uct_ud/protocol/spray.h"

#include <gtest/gtest.h>

#include <deque>

namespace uct_ud {
namespace {

class Spraying : public testing::Test {
  protected:
    using Paths = std::vector<std::uint32_t>;
    static constexpr std::uint32_t kPaths = 4;
    static constexpr Nanos kRoundTrip = 128 * wire::kStampNanos;

    Paths choose(std::size_t count) {
        Paths paths(count);
        for (std::uint32_t& path : paths)
            path = spray.choose(now, [](std::uint32_t last) { return (last + 1) % kPaths; });
        return paths;
    }
    /// A stamped segment that ends its run.
    Skb& send(std::uint32_t path) {
        Skb& skb = sent_.emplace_back();
        skb.post = PostNumber{sent_.size()};
        skb.stamp = 2 * static_cast<std::uint32_t>(sent_.size());
        skb.marks.lane = static_cast<std::uint8_t>(path + 1);
        skb.marks.ends_run = true;
        skb.marks.stamped = true;
        return skb;
    }
    /// It has queued for these many stamps on the way there and on the way back.
    void deliver(std::uint32_t path, std::uint32_t there = 0, std::uint32_t back = 0) {
        const Skb& skb = send(path);
        spray.on_sample({.echo = wire::Stamp{skb.stamp},
                         .least_delay = clock_offset + there,
                         .most_delay = clock_offset + there,
                         .round_trip_queue = (there + back) * wire::kStampNanos,
                         .least_rtt = kRoundTrip});
        spray.on_arrival(skb);
    }
    void lose(std::uint32_t path) { spray.on_loss(send(path), now, kRoundTrip, kPaths); }
    /// Returns how long that takes, in round trips.
    Nanos wait_for(std::uint32_t path) {
        const Nanos start = now;
        while (spray.is_avoided(path, now)) now += kRoundTrip;
        return (now - start) / kRoundTrip;
    }

    Spray spray;
    Nanos now = 0;
    std::uint32_t clock_offset = ~0U - 10;

  private:
    std::deque<Skb> sent_;
};

TEST_F(Spraying, EachArrivalEarnsItsPathOneRunAndTheRestGoRound) {
    EXPECT_EQ(choose(5), (Paths{1, 2, 3, 0, 1}));
    for (const std::uint32_t path : {3U, 3U, 0U}) deliver(path);
    EXPECT_EQ(choose(5), (Paths{3, 3, 0, 2, 3}));
}

TEST_F(Spraying, ASlowPathEarnsNone) {
    deliver(0);
    deliver(2, 256);
    deliver(3);
    EXPECT_EQ(choose(3), (Paths{0, 3, 1}));
}

TEST_F(Spraying, ALossyPathIsAvoidedEverLongerUntilItDelivers) {
    deliver(2);
    lose(2);
    EXPECT_EQ(spray.safest(now), std::nullopt);
    EXPECT_EQ(choose(4), (Paths{1, 3, 0, 1}));
    const Nanos first = wait_for(2);
    lose(2);
    lose(2);  // of the same flight
    EXPECT_EQ(wait_for(2), 2 * first);
    deliver(2);
    deliver(2);
    EXPECT_EQ(spray.safest(now), 2U);
    lose(2);
    EXPECT_EQ(wait_for(2), first);
}

TEST_F(Spraying, LossOnEveryPathIsNoReasonToAvoidAny) {
    for (const std::uint32_t path : {1U, 2U, 3U}) lose(path);
    EXPECT_EQ(choose(2), (Paths{0, 0}));
    lose(0);
    EXPECT_EQ(choose(4), (Paths{1, 2, 3, 0}));
}

TEST_F(Spraying, OnlyALaterPacketOfItsOwnPathOvertakesOne) {
    const Skb& earlier = send(1);
    const Skb& first = send(1);
    spray.on_arrival(earlier);
    deliver(2);
    EXPECT_FALSE(spray.is_overtaken(first));
    deliver(1);
    EXPECT_TRUE(spray.is_overtaken(first));
}

TEST_F(Spraying, OnlyTheWayThereCountsAsAQueue) {
    deliver(0);
    for (int i = 0; i < 100; ++i) deliver(0, 0, 500);
    EXPECT_EQ(spray.queue(), 0);
    for (int i = 0; i < 100; ++i) deliver(0, 50, 500);
    EXPECT_EQ((spray.queue() + 1) / wire::kStampNanos, 50);
}

TEST_F(Spraying, ClocksThatDriftMakeNoQueueAndHideNone) {
    for (const std::uint32_t step : {1U, ~0U}) {
        for (int i = 0; i < 1000; ++i, clock_offset += step) deliver(0);
        EXPECT_EQ(spray.queue(), 0);
        for (int i = 0; i < 100; ++i) deliver(0, 50);
        EXPECT_GE(spray.queue(), 48 * wire::kStampNanos);
    }
}

}  // namespace
}  // namespace uct_ud
