// Properties of the two windows.
#include "common/property.h"

#include <array>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "uct_ud/protocol/rx_order.h"
#include "uct_ud/protocol/tx_window.h"

namespace uct_ud {
namespace {

wire::Report through_the_wire(const wire::Report& report) {
    wire::Control sent{.header = {.type = wire::Type::kAck, .handler = wire::kVersion},
                       .report = report};
    std::array<std::byte, wire::kMaxControlSize> bytes{};
    wire::Control read;
    const std::size_t size = wire::write_control(bytes.data(), sent);
    RC_ASSERT(wire::read_control({bytes.data(), size}, read) == wire::Parse::kOk);
    return read.report;
}

TEST(AckEncoding, NamesExactlyThePacketsThatAreHeldOrNoted) {
    expect_property([] {
        const Psn first = any_psn();
        std::deque<RxDescriptor> packets;
        RxOrder order{first};
        std::set<std::uint32_t> held;  // offsets from `first`
        std::set<std::uint32_t> kept;  // those of them that are more than noted
        std::uint32_t delivered = 0;
        const std::uint64_t reach = 2ULL << below(10);
        while (packets.size() < 80) {
            const std::uint32_t offset = delivered + below32(reach);
            RxDescriptor& packet =
                packets.emplace_back(nullptr, std::span<std::byte>{}, first.plus(offset));
            const RxOrder::Arrival arrival = order.classify(packet.psn());
            RC_ASSERT((arrival == RxOrder::Arrival::kNext) == (offset == delivered));
            RC_ASSERT((arrival == RxOrder::Arrival::kDuplicate) == held.contains(offset));
            if (arrival == RxOrder::Arrival::kEarly) {
                const bool follows_newest = !held.empty() && *held.rbegin() + 1 == offset;
                const bool is_noted = below(2) == 0;
                const bool shows_gap = is_noted ? order.note(packet.psn()) : order.hold(packet);
                RC_ASSERT(shows_gap != follows_newest);
                held.insert(offset);
                if (!is_noted) kept.insert(offset);
            } else if (arrival == RxOrder::Arrival::kNext) {
                for (const RxDescriptor* next = &packet; next != nullptr;
                     next = order.take_next()) {
                    RC_ASSERT(next == &packet || kept.erase(next->psn().ahead_of(first)) == 1U);
                    order.advance();
                    const Psn before = order.expected();
                    const std::uint32_t passed = order.pass_noted();
                    RC_ASSERT(before.plus(passed) == order.expected());
                }
                do ++delivered;
                while (held.erase(delivered) > 0);
            }
            RC_ASSERT(order.expected() == first.plus(delivered));
            RC_ASSERT(order.early_count() == held.size() && order.held() == kept.size());
            RC_ASSERT(kept.empty() || *kept.begin() > delivered);
        }
        wire::Report report;
        order.write_sack(report);
        report = through_the_wire(report);
        for (std::uint32_t offset = 0; offset < wire::kMaxSpan; ++offset) {
            RC_ASSERT(report.sacked(offset) == held.contains(delivered + offset));
        }
        RC_ASSERT(report.sack_end() == (held.empty() ? 0 : *held.rbegin() - delivered + 1));
    });
}

// A window on a real pool and ledger, beside what it ought to hold.
class WindowModel {
  public:
    WindowModel() {
        RC_ASSERT(!pool_.allocate(kBuffers, kMinMtu));
        pool_.fill(0);
    }

    void send() {
        if (pool_.available() == 0) return;
        Skb& skb = pool_.take();
        RC_ASSERT(!device_holds_.contains(&skb));
        for (const auto& [offset, other] : unacked_) RC_ASSERT(other != &skb);
        window_.push_sent(skb);
        unacked_[sent_++] = &skb;
        post(skb);
    }

    void resend() {
        Skb* skb = window_.next_to_post();
        if (skb == nullptr || ledger_.holds(*skb)) return;
        RC_ASSERT(unacked_.contains(skb->psn.ahead_of(first_)));
        window_.on_posted(*skb);
        post(*skb);
    }

    void acknowledge(bool selectively) {
        const std::uint32_t ack = below32(sent_ + 1);  // often stale
        RC_ASSERT(window_.is_possible(first_.plus(ack)));
        RC_ASSERT(!window_.is_possible(first_.plus(sent_ + 1)));
        wire::Report report;
        for (std::uint32_t offset = 1; selectively && ack + offset < sent_; ++offset) {
            if (below(4) > 0) continue;
            report.set_sacked(offset);
            unacked_.erase(ack + offset);
        }
        unacked_.erase(unacked_.begin(), unacked_.lower_bound(ack));
        if (selectively) {
            window_.on_report(first_.plus(ack), report, now_, rtt_);
        } else if (window_.delivered().before(first_.plus(ack))) {
            window_.on_ack(first_.plus(ack), ledger_);
        }
        window_.detect_losses(now_ += kMillisecond, rtt_);
        RC_ASSERT(window_.size() == unacked_.size());
    }

    void finish(std::uint32_t posts) {
        ledger_.finish(posts);
        std::erase_if(device_holds_,
                      [this](const auto& post) { return ledger_.has_finished(post.second); });
    }
    [[nodiscard]] std::uint32_t unfinished() const { return ledger_.unfinished(); }

    void expect_all_back_in_the_end() {
        window_.abandon();
        RC_ASSERT(pool_.in_use() >= device_holds_.size());
        finish(unfinished());
        RC_ASSERT(pool_.in_use() == 0U);
    }

  private:
    static constexpr std::uint32_t kBuffers = 12;

    void post(Skb& skb) {
        const bool device_holds = below(2) == 0;
        skb.marks.device_holds = false;
        ledger_.add_post(skb, device_holds);
        if (device_holds) device_holds_[&skb] = skb.post;
    }

    SkbPool pool_;
    SendLedger ledger_{pool_, PostNumber{0ULL - below(32)}};
    Psn first_ = any_psn();
    TxWindow window_{ledger_, first_};
    RttEstimator rtt_{kMicrosecond, kMicrosecond};
    Nanos now_ = 0;
    std::uint32_t sent_ = 0;
    std::map<std::uint32_t, const Skb*> unacked_;
    std::map<const Skb*, PostNumber> device_holds_;
};

TEST(TxWindow, ReusesABufferOnlyWhenThePeerAndTheDeviceAreDoneWithIt) {
    expect_property([] {
        WindowModel model;
        for (int step = 0; step < 150; ++step) {
            const std::uint64_t action = below(8);
            if (action < 4) model.send();
            if (action == 4) model.resend();
            if (action == 5 || action == 6) model.acknowledge(action == 5);
            if (action == 7) model.finish(below32(model.unfinished() + 1));
        }
        model.expect_all_back_in_the_end();
    });
}

}  // namespace
}  // namespace uct_ud
