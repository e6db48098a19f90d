// Which packets of a window count as lost, on made-up reports.
#include <gtest/gtest.h>

#include "uct_ud/protocol/tx_window.h"

namespace uct_ud {
namespace {

class LossDetection : public testing::Test {
  protected:
    static constexpr Nanos kRoundTrip = 40 * kMicrosecond;
    static constexpr Nanos kAllowance = kRoundTrip / 4;
    static constexpr wire::Stamp kEarlier{100};
    static constexpr wire::Stamp kLater{200};

    LossDetection() {
        EXPECT_FALSE(pool_.allocate(16, kMinMtu));
        pool_.fill(0);
    }
    ~LossDetection() override { window.abandon(); }

    void send(int count) {
        for (; count > 0; --count) {
            Skb& skb = pool_.take();
            window.push_sent(skb);
            ledger_.add_post(skb, false);
        }
    }

    void spray(std::initializer_list<std::uint8_t> paths) {
        if (window.spray() == nullptr) window.begin_spraying();
        for (const std::uint8_t path : paths) {
            send(1);
            window.newest()->marks.lane = static_cast<std::uint8_t>(path + 1);
        }
    }

    void probe(wire::Stamp stamp) {
        ledger_.add_post(pool_.take(), false);
        window.detector().on_probe_sent(stamp, ledger_.posted());
    }

    /// Returns how many resends it shows to have been needless. `held` counts from `ack`.
    std::uint32_t report(std::uint32_t ack, std::initializer_list<std::uint32_t> held,
                         wire::Stamp echo = kEarlier) {
        wire::Report sent{.echo = echo};
        sent.flags |= wire::Report::kHasEcho;
        for (const std::uint32_t offset : held) sent.set_sacked(offset);
        return window.on_report(Psn{ack}, sent, now, rtt_).false_resends;
    }

    /// Returns how many packets are declared lost, from now until `duration` has passed.
    std::uint32_t losses_within(Nanos duration) {
        const std::uint32_t at_once = window.detect_losses(now, rtt_);
        return at_once + window.detect_losses(now += duration, rtt_);
    }

    /// Packet 0 is overtaken by packet 1, and resent with the stamp kLater.
    void resend_first() {
        report(0, {1});
        ASSERT_EQ(losses_within(kAllowance), 1U);
        Skb* skb = window.next_to_post();
        ASSERT_TRUE(skb != nullptr && skb->psn == Psn{0});
        window.on_posted(*skb);
        skb->stamp = kLater.raw();
        skb->marks.stamped = true;
        ledger_.add_post(*skb, false);
    }

    /// Packet `first` is sent, and arrives this long after the next.
    Nanos allowance_after_reordering(std::uint32_t first, Nanos lateness) {
        send(2);
        report(first, {1});
        losses_within(lateness);
        report(first + 2, {});
        return window.detector().allowance(LossDetector::kSamePath, rtt_);
    }

  private:
    SkbPool pool_;
    SendLedger ledger_{pool_, PostNumber{0}};
    RttEstimator rtt_{kRoundTrip, kRoundTrip};

  protected:
    TxWindow window{ledger_, Psn{0}};
    Nanos now = 0;
};

TEST_F(LossDetection, NeedsALaterArrivalAndThenTheAllowance) {
    send(4);
    EXPECT_EQ(losses_within(kSecond), 0U);
    report(0, {2});
    EXPECT_EQ(losses_within(kAllowance - 1), 0U);
    EXPECT_EQ(window.loss_deadline(), now + 1);
    EXPECT_EQ(losses_within(1), 2U);
    EXPECT_EQ(losses_within(kSecond), 0U);
}

TEST_F(LossDetection, AnArrivalByAnotherPathNeedsAWholeRoundTripMore) {
    spray({0, 1, 1});
    report(0, {2});
    EXPECT_EQ(losses_within(kAllowance), 1U);
    EXPECT_EQ(window.next_to_post()->psn, Psn{1});
    EXPECT_EQ(losses_within(kRoundTrip - kAllowance - 1), 0U);
    EXPECT_EQ(losses_within(1), 1U);
}

TEST_F(LossDetection, ASlowPathWidensOnlyTheAllowanceBetweenPaths) {
    spray({0, 1});
    report(0, {1});
    losses_within(kRoundTrip - 1);
    report(2, {});
    spray({0, 1, 1});
    report(2, {2});
    EXPECT_EQ(losses_within(kAllowance), 1U);
    EXPECT_EQ(losses_within(kRoundTrip), 0U);
}

TEST_F(LossDetection, ReorderingWidensTheAllowanceUpToAFewRoundTrips) {
    EXPECT_EQ(allowance_after_reordering(0, 8 * kMicrosecond), 12 * kMicrosecond);
    const Nanos widest = allowance_after_reordering(2, kSecond);
    EXPECT_GT(widest, 2 * kRoundTrip);
    EXPECT_LT(widest, 5 * kRoundTrip);
}

TEST_F(LossDetection, AResendIsLostSoonAfterItIsOvertaken) {
    send(2);
    resend_first();
    send(1);
    report(0, {1, 2});
    EXPECT_EQ(losses_within(kMicrosecond), 1U);
}

TEST_F(LossDetection, AResendWaitsForTheReorderingThatWasSeen) {
    send(3);
    resend_first();
    send(1);
    report(0, {1, 3});
    losses_within(0);
    now += 4 * kMicrosecond;
    report(0, {1, 2, 3});
    EXPECT_EQ(losses_within(2 * kMicrosecond - 1), 0U);
    EXPECT_EQ(losses_within(1), 1U);
}

TEST_F(LossDetection, AResendWasNeedlessIfItsAckEchoesAnEarlierStamp) {
    send(2);
    resend_first();
    EXPECT_EQ(report(2, {}, kEarlier), 1U);
}

TEST_F(LossDetection, TheArrivalOfAResendExposesWhatWasSentBeforeIt) {
    send(3);
    resend_first();
    EXPECT_EQ(report(2, {}, kLater), 0U);
    EXPECT_EQ(losses_within(kAllowance), 1U);
}

TEST_F(LossDetection, AResendInFlightHidesNoLossBehindItAndMayBeLostItself) {
    send(4);
    resend_first();
    report(0, {1, 3});
    EXPECT_EQ(losses_within(kAllowance), 1U);
    send(1);
    report(0, {1, 3, 4});
    EXPECT_EQ(losses_within(kAllowance), 1U);
}

TEST_F(LossDetection, TheAnswerToAProbeExposesOnlyWhatWasSentBeforeThatProbe) {
    send(1);
    probe(kEarlier);
    send(2);
    probe(kLater);
    EXPECT_TRUE(window.detector().on_echo(kEarlier));
    EXPECT_EQ(losses_within(kAllowance), 1U);
    EXPECT_TRUE(window.detector().on_echo(kLater));
    EXPECT_EQ(losses_within(kAllowance), 2U);
    EXPECT_FALSE(window.detector().on_echo(kLater));
}

}  // namespace
}  // namespace uct_ud
