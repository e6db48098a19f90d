// Loss and reordering cost round trips, not timeouts, also where counters wrap.
#include "support/fixtures.h"
#include "traffic.h"

namespace uct_ud::test {
namespace {

constexpr Nanos kRoundTrip = 10 * kMicrosecond;

class Recovery : public WireTest {
  protected:
    Recovery() { options.link = {.gigabits = 100, .delay = kRoundTrip / 4}; }

    /// With the round trip measured and the window open.
    Stream& warm_stream(Node& from, Node& to) {
        Stream& made = establish(from, to);
        made.send(2000, 1000);
        EXPECT_TRUE(deliver(made));
        return made;
    }
};

TEST_F(Recovery, ACleanStreamResendsNothing) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab.send(10 * config.max_window, Stream::kFull);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(net().counters().sent_sequenced, ab.sent());
    EXPECT_EQ(a->stats().resends, 0U);
    EXPECT_LT(b->stats().acks_sent, ab.sent() / 2);
}

TEST_F(Recovery, OnlyTheMissingPacketIsResent) {
    Node& a = add();
    Node& b = add();
    Stream& ab = warm_stream(a, b);
    watch(Fate::kDrop, a, Type::kMessage);
    ab.send(10);
    ASSERT_TRUE(wait([&] { return ab.peer()->stats().out_of_order == 9; }));
    ASSERT_TRUE(deliver(ab, 4 * kRoundTrip));
    const std::vector<Packet> data = sent(a, Type::kMessage);
    ASSERT_EQ(data.size(), 11U);
    EXPECT_TRUE(data.back().header().psn == data.front().header().psn);
    EXPECT_EQ(ab->stats().resends, 1U);
    EXPECT_EQ(b->stats().out_of_order, 9U);
}

TEST_F(Recovery, ABurstOfTwentyIsRepairedInAFewRoundTrips) {
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    watch(Fate::kDrop, a, Type::kMessage, 20);
    ab.send(60, 1000);
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }, 10 * kRoundTrip));
    EXPECT_EQ(a->stats().resends, 20U);
}

TEST_F(Recovery, ALostTailBurstIsRepairedInAFewRoundTrips) {
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    watch(Fate::kDrop, a, Type::kMessage, 20);
    ab.send(20, 1000);
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }, 15 * kRoundTrip));
    EXPECT_EQ(a->stats().resends, 20U);
}

TEST_F(Recovery, WhereLossIsFrequentALonePacketIsItsOwnProbe) {
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    for (const std::size_t probes : {1U, 1U, 1U, 1U, 0U}) {
        run_for(10 * kRoundTrip);
        watch(Fate::kDrop, a, Type::kMessage);
        ab.send(1);
        ASSERT_TRUE(wait([&] { return ab.is_delivered(); }));
        EXPECT_EQ(sent(a, Type::kAckRequest).size(), probes);
        EXPECT_EQ(sent(a, Type::kMessage).size(), 2U);
    }
}

TEST_F(Recovery, ASlowPeerCausesNoResendOnceALossIsLongPast) {
    Node& a = add();
    Node& b = add();
    Stream& ab = warm_stream(a, b);
    for (int losses = 0; losses < 4; ++losses) {
        watch(Fate::kDrop, a, Type::kMessage);
        ab.send(10);
        ASSERT_TRUE(deliver(ab));
    }
    ab.send(10'000);
    ASSERT_TRUE(deliver(ab));
    b.pause();
    ab.send(1);
    run_for(100 * kRoundTrip);
    b.resume();
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(a->stats().resends, 4U);
}

TEST_F(Recovery, ALostResendIsResent) {
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    watch(Fate::kDrop, a, Type::kMessage, 3);
    ab.send(1);
    EXPECT_TRUE(deliver(ab, 50 * kRoundTrip));
    EXPECT_EQ(a->stats().resends, 3U);
}

TEST_F(Recovery, LostAcksCauseProbesAndNoResends) {
    Node& a = add();
    Node& b = add();
    Stream& ab = warm_stream(a, b);
    watch(Fate::kDrop, b, Type::kAck, 4);
    ab.send(5);
    EXPECT_TRUE(deliver(ab));
    EXPECT_GT(a->stats().probes_sent, 0U);
    EXPECT_EQ(a->stats().resends, 0U);
}

TEST_F(Recovery, AFullAckPartwayThroughAResendEndsIt) {
    // A short queue in a slow device spreads the resends over time.
    config.tx_queue_depth = 4;
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    watch(Fate::kHold, a, Type::kMessage, 20);
    ab.send(24);
    ASSERT_TRUE(wait([&] { return sent(a, Type::kMessage).size() == 24; }));
    a.device().options().completion_delay = 3 * kRoundTrip;
    ASSERT_TRUE(wait([&] { return a->stats().resends > 0; }));
    net().release_held();
    ASSERT_TRUE(deliver(ab));
    run_for(kMillisecond);
    EXPECT_LT(a->stats().resends, 20U);
    EXPECT_GT(a->stats().false_resends, 0U);
    ab.send(100);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Recovery, DuplicatesAreCountedAndNotDelivered) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().faults().duplicate = 1;
    ab.send(100);
    ASSERT_TRUE(deliver(ab));
    run_for(kMillisecond);
    EXPECT_EQ(b->stats().dropped_duplicate, 100U);
}

TEST_F(Recovery, StreamsSurviveAHostileNetworkBothWays) {
    Node& a = add();
    Node& b = add();
    net().faults() = {.loss = 0.2,
                      .burst = 0.01,
                      .duplicate = 0.1,
                      .reorder = 0.2,
                      .reorder_delay = 20 * kRoundTrip};
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    ab.send(3000, 1000);
    ba.send(3000);
    EXPECT_TRUE(deliver(ab) && deliver(ba));
    EXPECT_TRUE(buffers_return(a) && buffers_return(b));
}

TEST_F(Recovery, EveryCounterMayWrapUnderLoss) {
    options.first_psn = 0xffff'ffff - 300;
    options.first_post_number = ~std::uint64_t{0} - 300;
    options.clock_origin = ~std::uint64_t{0} - 200 * kMicrosecond;
    options.device = {.max_inline = 0, .completion_delay = kRoundTrip};
    config.peer_timeout = 1s;
    Node& a = add();
    Node& b = add();
    net().faults() = {.loss = 0.05, .reorder = 0.05};
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    for (int round = 0; round < 20; ++round) {
        ab.send(47);
        ba.send(47);
        ASSERT_TRUE(deliver(ab, 20 * kMillisecond) && deliver(ba, 20 * kMillisecond));
    }
    EXPECT_GT(a->stats().resends, 0U);
    EXPECT_LT(ab->stats().rtt_ns, static_cast<std::uint64_t>(5 * kRoundTrip));
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Recovery, ATimeoutAcrossTheWrapOfTheClockIsOnTime) {
    options.clock_origin = ~std::uint64_t{0} - 500 * kMillisecond;
    config.peer_timeout = 1s;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    ab.send(1);
    EXPECT_EQ(wait_for_failure(a, 900 * kMillisecond), Status::kOk);
    EXPECT_EQ(wait_for_failure(a, 200 * kMillisecond), Status::kTimedOut);
}

TEST_F(Recovery, RoundTripsStayTrueAcrossTheWrapOfTheStamps) {
    Node& a = add();
    Stream& ab = warm_stream(a, add());
    run_for((wire::kStampNanos << 32U) - now() - 200 * kMicrosecond);
    ab.send(5000, 1000);
    ASSERT_TRUE(deliver(ab, 2 * kMillisecond));
    EXPECT_GE(ab->stats().min_rtt_ns, static_cast<std::uint64_t>(kRoundTrip * 9 / 10));
    EXPECT_LT(ab->stats().rtt_ns, static_cast<std::uint64_t>(10 * kRoundTrip));
    EXPECT_EQ(a->stats().resends, 0U);
}

TEST_F(Recovery, APacketReplayed65536MessagesLaterIsNotDelivered) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    watch();
    ab.send(1);
    const Packet replay = seen.at(0);
    net().set_hook({});
    net().keep_trace(0);
    ab.send(65'535);
    ASSERT_TRUE(deliver(ab));
    net().inject(replay);
    run_for(kMillisecond);
    EXPECT_EQ(b->stats().dropped_duplicate + b->stats().dropped_out_of_window, 1U);
    ab.send(1);
    EXPECT_TRUE(deliver(ab));
}

// Shorter forms of what ud_sim measures.

constexpr std::uint64_t kMessages = 30'000;

sim::TrafficResult stream_with(const sim::Faults& faults) {
    sim::TrafficResult result = sim::run_stream({}, faults, kMessages, 1);
    EXPECT_EQ(result.failure, "");
    return result;
}

TEST(Goodput, RandomLossCostsLittleMoreThanTheLostPackets) {
    const sim::TrafficResult clean = stream_with({});
    EXPECT_GE(clean.utilisation, 0.95);
    EXPECT_EQ(clean.resent, 0U);
    for (const auto& [loss, share] : {std::pair{0.01, 0.95}, std::pair{0.05, 0.80}}) {
        const sim::TrafficResult lossy = stream_with({.loss = loss});
        EXPECT_GE(lossy.goodput_gigabits, share * clean.goodput_gigabits) << loss;
        EXPECT_GT(lossy.lost, 0U);
        EXPECT_LE(lossy.resent, lossy.lost * 12 / 10) << loss;
    }
}

TEST(Goodput, ReorderingIsSeldomTakenForLoss) {
    EXPECT_LT(stream_with({.reorder = 0.05, .reorder_delay = kRoundTrip}).resent_share(), 0.01);
}

TEST(Goodput, TheDefaultsFillALongPath) {
    const sim::TrafficResult result =
        sim::run_stream({.gigabits = 1, .round_trip = 10 * kMillisecond}, {}, kMessages, 1);
    EXPECT_EQ(result.failure, "");
    EXPECT_GE(result.utilisation, 0.85);
}

}  // namespace
}  // namespace uct_ud::test
