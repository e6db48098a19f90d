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

}  // namespace
}  // namespace uct_ud
