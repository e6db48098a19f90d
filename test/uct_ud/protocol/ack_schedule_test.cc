#include "uct_ud/protocol/ack_schedule.h"

#include <gtest/gtest.h>

#include "uct_ud/config/thresholds.h"
#include "uct_ud/protocol/recent_loss.h"

namespace uct_ud {
namespace {

class AckTiming : public testing::Test {
  protected:
    static constexpr Nanos kShortest = 5 * kMicrosecond;

    /// Ten thousand packets, `gap` apart.
    void carry(Nanos gap, std::uint64_t flows) {
        for (int i = 0; i < 10'000; ++i) {
            now += gap;
            if (policy.on_traffic(now, ++traffic)) policy.decide(flows, loss.spacing(traffic));
            if (loss_every != 0 && traffic % loss_every == 0) loss.on_loss(traffic);
        }
    }
    /// Returns the delay that the peer is told.
    Nanos report(Psn ack) {
        wire::Report sent;
        acks.write(sent, ack, now, policy);
        return sent.ack_delay;
    }
    Nanos wait_for(Psn ack) {
        EXPECT_TRUE(acks.start_delay(ack, now));
        return acks.deadline(policy) - now;
    }

    Nanos now = 0;
    std::uint64_t traffic = 0;
    std::uint64_t loss_every = 0;
    RecentLoss loss;
    AckPolicy policy{kShortest, Thresholds{}.rate_sample};
    AckSchedule acks{Psn{7}, policy};
};

TEST_F(AckTiming, ABusyInterfaceWaitsUntilItsAverageFlowHasSeenSeveralPackets) {
    carry(200, 1000);
    EXPECT_GE(policy.delay(), 4 * 1000 * 200);
    EXPECT_LE(policy.delay(), 8 * 1000 * 200);
}

TEST_F(AckTiming, SparseTrafficIsAcknowledgedSoonHoweverManyFlowsThereAre) {
    carry(200, 1000);
    carry(2 * kShortest, 1000);
    EXPECT_EQ(policy.delay(), kShortest);
}

TEST_F(AckTiming, OnePauseDoesNotMakeABusyInterfaceIdle) {
    carry(200, 1000);
    now += kSecond;
    for (int i = 0; i < 2000; ++i) {
        now += 200;
        if (policy.on_traffic(now, ++traffic)) policy.decide(1000, UINT64_MAX);
        ASSERT_GT(policy.delay(), kMillisecond);
    }
}

TEST_F(AckTiming, NoPeerIsToldMoreThanTheProtocolAllows) {
    carry(kMicrosecond, 1'000'000);
    const Nanos told = report(Psn{7});
    EXPECT_LE(told, wire::kLongestAckDelay);
    EXPECT_LT(wait_for(Psn{8}), told);
}

TEST_F(AckTiming, FrequentLossEndsTheDelayAndRareLossDoesNot) {
    loss_every = 100;
    carry(200, 1000);
    EXPECT_EQ(policy.delay(), kShortest);
    EXPECT_LE(loss.spacing(traffic), 100U);
    loss_every = 100'000;
    for (int i = 0; i < 50; ++i) carry(200, 1000);
    EXPECT_GT(policy.delay(), kMillisecond);
    EXPECT_GE(loss.spacing(traffic), 75'000U);
}

TEST_F(AckTiming, AnAckNeverWaitsLongerThanThePeerWasTold) {
    carry(200, 1000);
    const Nanos told = report(Psn{7});
    carry(200, 2000);
    EXPECT_LE(wait_for(Psn{8}), told);
    EXPECT_GT(report(Psn{8}), told);
    EXPECT_GT(wait_for(Psn{9}), told);
}

TEST_F(AckTiming, TheDelayRunsFromTheFirstPacketThatIsOwedAnAck) {
    EXPECT_FALSE(acks.start_delay(Psn{7}, 100));
    EXPECT_TRUE(acks.start_delay(Psn{8}, 200));
    EXPECT_FALSE(acks.start_delay(Psn{9}, 300));
    EXPECT_EQ(acks.deadline(policy), 200 + kShortest);
}

TEST_F(AckTiming, AnAckThatRodeOnDataIsNotSentAgainButSelectiveNewsIs) {
    EXPECT_EQ(wait_for(Psn{8}), kShortest);
    acks.on_piggyback(Psn{8});
    EXPECT_EQ(acks.deadline(policy), kNever);
    acks.report_by(100);
    acks.on_piggyback(Psn{8});
    EXPECT_EQ(acks.deadline(policy), 100);
    report(Psn{8});
    EXPECT_EQ(acks.deadline(policy), kNever);
}

TEST_F(AckTiming, AnEchoIsFreshOnceAndSaysHowLongItsPacketWaited) {
    acks.on_stamp(wire::Stamp{42}, 1000);
    wire::Report first;
    wire::Report second;
    acks.write(first, Psn{7}, 1000 + 10 * wire::kStampNanos, policy);
    acks.write(second, Psn{7}, 5000, policy);
    EXPECT_EQ(first.echo, wire::Stamp{42});
    EXPECT_EQ(first.echo_wait, 10U);
    EXPECT_EQ(first.flags, wire::Report::kHasEcho | wire::Report::kFreshEcho);
    EXPECT_EQ(second.flags, wire::Report::kHasEcho);
}

}  // namespace
}  // namespace uct_ud
