#include "uct_ud/protocol/ack_schedule.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

constexpr Nanos kAckDelay = 5 * kMicrosecond;

TEST(AckSchedule, TheDelayRunsFromTheFirstPacketThatIsOwedAnAck) {
    AckSchedule acks{Psn{7}};
    EXPECT_EQ(acks.deadline(Psn{7}, 100, kAckDelay), kNever);
    EXPECT_EQ(acks.deadline(Psn{8}, 200, kAckDelay), 200 + kAckDelay);
    EXPECT_EQ(acks.deadline(Psn{9}, 300, kAckDelay), 200 + kAckDelay);
}

TEST(AckSchedule, AnAckThatRodeOnDataIsNotSentAgainButSelectiveNewsIs) {
    AckSchedule acks{Psn{7}};
    acks.on_piggyback(Psn{8});
    EXPECT_EQ(acks.deadline(Psn{8}, 100, kAckDelay), kNever);
    acks.on_sack_news();
    acks.on_piggyback(Psn{8});
    EXPECT_EQ(acks.deadline(Psn{8}, 100, kAckDelay), 100 + kAckDelay);
}

TEST(AckSchedule, AHurriedAckIsDueAtOnceUntilAReportIsWritten) {
    AckSchedule acks{Psn{7}};
    acks.hurry();
    EXPECT_EQ(acks.deadline(Psn{7}, 100, kAckDelay), 100);
    wire::Report report;
    acks.write_echo(report, Psn{7}, 100);
    EXPECT_EQ(acks.deadline(Psn{7}, 200, kAckDelay), kNever);
}

TEST(AckSchedule, AnEchoIsFreshOnceAndSaysHowLongItsPacketWaited) {
    AckSchedule acks{Psn{7}};
    acks.on_stamp(wire::Stamp{42}, 1000);
    wire::Report first;
    wire::Report second;
    acks.write_echo(first, Psn{7}, 1000 + 10 * wire::kStampNanos);
    acks.write_echo(second, Psn{7}, 5000);
    EXPECT_EQ(first.echo, wire::Stamp{42});
    EXPECT_EQ(first.echo_wait, 10U);
    EXPECT_EQ(first.flags, wire::Report::kHasEcho | wire::Report::kFreshEcho);
    EXPECT_EQ(second.flags, wire::Report::kHasEcho);
}

}  // namespace
}  // namespace uct_ud
