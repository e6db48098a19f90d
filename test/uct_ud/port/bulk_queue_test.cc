// How many segments wait in a made-up device, which a sender keeps as full as it may.
#include "uct_ud/port/bulk_queue.h"

#include <gtest/gtest.h>

namespace uct_ud::test {
namespace {

class BulkSender {
  public:
    static constexpr std::uint32_t kDepth = 256;
    static constexpr Nanos kPacketTime = 320;

    explicit BulkSender(bool tells_rate = true) : queue_{device(tells_rate)} {}

    /// The link takes `packet_time` for each, and a completion comes `lag` after that. Returns the
    /// share of the second half of a run for which the link was busy.
    double run(Nanos packet_time, Nanos lag) {
        constexpr Nanos kHalf = 2 * kMillisecond;
        Nanos busy = 0;
        for (const Nanos middle = now_ + kHalf; now_ < middle + kHalf; now_ += kPacketTime) {
            if (now_ == middle) busy = most_waiting = 0;
            for (; !signals_.empty() && signals_.front().first <= now_; signals_.pop_front()) {
                ledger_.finish(static_cast<std::uint32_t>(
                    signals_.front().second.ahead_of(ledger_.finished())));
            }
            while (const std::uint32_t count =
                       std::min(queue_.room(ledger_, now_), kDepth - ledger_.unfinished())) {
                post(count, packet_time, lag);
                busy += count * packet_time;
            }
            if (!ledger_.expects_completion()) signal(lag);
            most_waiting = std::max(most_waiting, ledger_.unfinished());
        }
        return static_cast<double>(busy) / kHalf;
    }

    std::uint32_t most_waiting = 0;

  private:
    static DatapathInfo device(bool tells_rate) {
        DatapathInfo info;
        info.address.mtu = 4000;
        info.tx_depth = kDepth;
        info.bits_per_second = tells_rate ? 100'000'000'000 : 0;
        return info;
    }
    void post(std::uint32_t count, Nanos packet_time, Nanos lag) {
        Skb skb;
        for (std::uint32_t i = 0; i < count; ++i) ledger_.add_post(skb, false);
        free_at_ = std::max(free_at_, now_) + count * packet_time;
        if (queue_.on_posted(ledger_, count)) signal(lag);
    }
    void signal(Nanos lag) {
        ledger_.mark_signaled();
        signals_.emplace_back(free_at_ + lag, ledger_.posted());
    }

    SkbPool pool_;
    SendLedger ledger_{pool_, PostNumber{~std::uint64_t{100}}};
    BulkQueue queue_;
    std::deque<std::pair<Nanos, PostNumber>> signals_;
    Nanos now_ = 0;
    Nanos free_at_ = 0;
};

TEST(BulkQueue, KeepsTheLinkBusyWithAFewMicrosecondsOfPackets) {
    BulkSender sender;
    EXPECT_GT(sender.run(BulkSender::kPacketTime, 0), 0.98);
    EXPECT_LE(sender.most_waiting * BulkSender::kPacketTime, 8 * kMicrosecond);
}

TEST(BulkQueue, GrowsWhileCompletionsAreLateAndThenShrinks) {
    BulkSender sender;
    EXPECT_GT(sender.run(BulkSender::kPacketTime, 20 * kMicrosecond), 0.85);
    EXPECT_LT(sender.most_waiting, BulkSender::kDepth);
    sender.run(BulkSender::kPacketTime, 0);
    EXPECT_LE(sender.most_waiting * BulkSender::kPacketTime, 8 * kMicrosecond);
}

TEST(BulkQueue, DoesNotLimitADeviceThatTellsNoRate) {
    BulkSender sender{false};
    sender.run(BulkSender::kPacketTime, 0);
    EXPECT_EQ(sender.most_waiting, BulkSender::kDepth);
}

}  // namespace
}  // namespace uct_ud::test
