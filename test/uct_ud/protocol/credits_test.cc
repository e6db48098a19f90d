#include "uct_ud/protocol/credits.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

std::uint32_t share_among(std::size_t senders, std::uint32_t depth, std::uint32_t backlog = 0) {
    CreditPool pool{depth};
    pool.on_backlog(backlog);
    for (CreditPool::Account& sender : std::vector<CreditPool::Account>(senders)) {
        pool.on_packets(sender, 1, 0);
        pool.on_packets(sender, 1, 0);
    }
    return pool.share({}, false);
}

TEST(CreditPool, SendersShareThreeQuartersOfTheQueue) {
    EXPECT_EQ(share_among(1, 1024), 768U);
    EXPECT_EQ(share_among(8, 1024), 96U);
}

TEST(CreditPool, AShareIsAtLeastOnePacketAndAtMostTheSpan) {
    EXPECT_EQ(share_among(5000, 1024, 512), 1U);
    EXPECT_EQ(share_among(1, 65536), wire::kMaxSpan);
}

TEST(CreditPool, ThousandsOfSendersEachGetAFewWhileTheQueueStaysShort) {
    EXPECT_EQ(share_among(5000, 1024, 64), 24U);
}

TEST(CreditPool, WithFrequentLossSendersGetOnlyTheirPartOfTheQueue) {
    CreditPool pool{1024};
    for (CreditPool::Account& sender : std::vector<CreditPool::Account>(256)) {
        pool.on_packets(sender, 1, 0);
    }
    EXPECT_EQ(pool.share({}, true), 3U);
}

TEST(CreditPool, ASenderThatStopsIsForgottenAfterTwoEpochs) {
    CreditPool pool{1024};
    CreditPool::Account steady;
    CreditPool::Account brief;
    pool.on_packets(steady, 1, 0);
    pool.on_packets(brief, 1, 0);
    pool.on_packets(steady, 1, 60 * kMillisecond);
    EXPECT_EQ(pool.share(steady, false), 384U);
    pool.on_packets(steady, 1, 120 * kMillisecond);
    EXPECT_EQ(pool.share(steady, false), 768U);
}

/// The first `heavy` senders send a thousand packets in each millisecond, and the others one.
class Crowd {
  public:
    explicit Crowd(std::size_t senders) : accounts_(senders) {}

    void run(std::size_t heavy, Nanos duration) {
        for (const Nanos end = now_ + duration; now_ < end; now_ += kMillisecond) {
            pool_.on_backlog(kDepth);
            for (std::size_t i = 0; i < accounts_.size(); ++i)
                pool_.on_packets(accounts_[i], i < heavy ? 1000 : 1, now_);
        }
    }
    [[nodiscard]] std::uint32_t share(std::size_t sender) const {
        return pool_.share(accounts_[sender], false);
    }

    static constexpr std::uint32_t kDepth = 1024;
    static constexpr std::uint32_t kUsable = 768;

  private:
    CreditPool pool_{kDepth};
    std::vector<CreditPool::Account> accounts_;
    Nanos now_ = 0;
};

TEST(CreditPool, LightSendersLeaveMostOfTheQueueToAHeavyOne) {
    Crowd crowd{64};
    crowd.run(1, 20 * kMillisecond);
    EXPECT_GE(crowd.share(0), Crowd::kUsable * 3 / 4);
    EXPECT_GE(crowd.share(1), 3U);
}

TEST(CreditPool, ASenderBecomesHeavyAndLightAgain) {
    Crowd crowd{64};
    crowd.run(1, 20 * kMillisecond);
    crowd.run(2, kMillisecond);
    EXPECT_EQ(crowd.share(1), crowd.share(0));
    crowd.run(1, 20 * kMillisecond);
    EXPECT_EQ(crowd.share(1), crowd.share(2));
}

TEST(CreditPool, TheSharesOfHeavyAndLightSendersFitTheQueue) {
    for (const std::size_t senders : {1U, 2U, 5U, 64U, 190U}) {
        Crowd crowd{senders};
        for (const std::size_t heavy : {std::size_t{0}, std::size_t{1}, senders / 2, senders}) {
            crowd.run(heavy, 110 * kMillisecond);
            std::uint32_t sum = 0;
            for (std::size_t i = 0; i < senders; ++i) sum += crowd.share(i);
            EXPECT_LE(sum, Crowd::kUsable) << heavy << " of " << senders;
            EXPECT_GE(sum, Crowd::kUsable * 3 / 4) << heavy << " of " << senders;
        }
    }
}

}  // namespace
}  // namespace uct_ud
