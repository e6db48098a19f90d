#include "uct_ud/protocol/liveness.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

class LivenessTest : public testing::Test {
  protected:
    using Verdict = Liveness::Verdict;
    using Wait = Liveness::Wait;
    static constexpr Nanos kProbeTimeout = 10 * kMicrosecond;
    static constexpr Nanos kPeerTimeout = 30 * kSecond;

    Nanos answer_due = 0;

    Verdict update(Wait wait = Wait::kAnswer) {
        return liveness.update(wait, now, now - backlog, answer_due, kProbeTimeout, kPeerTimeout);
    }
    Verdict wait_for_deadline() {
        now = liveness.deadline();
        return update();
    }
    /// Calls `on_ask` for each kAskAgain, until the verdict is another or `limit` is reached.
    Verdict run(Nanos limit, const std::function<void()>& on_ask = [] {}) {
        Verdict verdict = update();
        while (verdict <= Verdict::kAskAgain && now < limit) {
            if (verdict == Verdict::kAskAgain) on_ask();
            verdict = wait_for_deadline();
        }
        return verdict;
    }

    Liveness liveness;
    Nanos now = 0;
    Nanos backlog = 0;
};

TEST_F(LivenessTest, WithNothingToWaitForThereIsNoDeadline) {
    EXPECT_EQ(update(Wait::kNothing), Verdict::kFine);
    EXPECT_EQ(liveness.deadline(), kNever);
}

TEST_F(LivenessTest, OnlyTheFirstProbeWaitsForThePeersAckDelay) {
    answer_due = kMillisecond;
    EXPECT_EQ(update(), Verdict::kFine);
    EXPECT_EQ(liveness.deadline(), answer_due + kProbeTimeout);
    EXPECT_EQ(wait_for_deadline(), Verdict::kAskAgain);
    EXPECT_EQ(liveness.deadline() - now, kProbeTimeout * 3 / 2);
}

TEST_F(LivenessTest, EachProbeWaitsHalfAsLongAgainUntilThereIsProgress) {
    EXPECT_EQ(update(), Verdict::kFine);
    EXPECT_EQ(liveness.deadline(), kProbeTimeout);
    EXPECT_EQ(wait_for_deadline(), Verdict::kAskAgain);
    EXPECT_EQ(liveness.deadline() - now, kProbeTimeout * 3 / 2);
    liveness.on_progress();
    EXPECT_EQ(update(), Verdict::kFine);
    EXPECT_EQ(liveness.deadline() - now, kProbeTimeout);
    EXPECT_EQ(liveness.retries(), 0U);
}

TEST_F(LivenessTest, ASilentPeerIsGivenUpAtThePeerTimeout) {
    EXPECT_EQ(run(2 * kPeerTimeout), Verdict::kSilent);
    EXPECT_EQ(now, kPeerTimeout);
}

TEST_F(LivenessTest, APeerThatAnswersIsNeverGivenUp) {
    EXPECT_LE(run(5 * kPeerTimeout, [this] { liveness.on_heard(); }), Verdict::kAskAgain);
}

TEST_F(LivenessTest, APeerThatAnswersButGetsNoDataIsABlackHole) {
    const auto answer = [this] {
        liveness.on_heard();
        liveness.on_futile_answer();
    };
    EXPECT_EQ(run(2 * kPeerTimeout, answer), Verdict::kBlackHole);
    EXPECT_GE(now, kPeerTimeout);
}

TEST_F(LivenessTest, TimeInWhichWeDidNotRunIsNotThePeersSilence) {
    EXPECT_EQ(update(), Verdict::kFine);
    now += 10 * kPeerTimeout;
    EXPECT_EQ(update(), Verdict::kAskAgain);
}

TEST_F(LivenessTest, ATimeoutWaitsForOurOwnBacklog) {
    backlog = kPeerTimeout;
    EXPECT_EQ(run(3 * kPeerTimeout), Verdict::kSilent);
    EXPECT_GE(now, kPeerTimeout + backlog * 3 / 4);
}

}  // namespace
}  // namespace uct_ud
