#include "uct_ud/port/transmitter.h"

#include <algorithm>
#include <utility>

#include "uct_ud/protocol/stamp.h"

namespace uct_ud {
namespace {

constexpr std::uint32_t kLongestSignalInterval = 64;

}  // namespace

Transmitter::Transmitter(Datapath& datapath, SkbPool& pool, Stopwatch& time,
                         PostNumber start) noexcept
    : max_inline_{datapath.info().max_inline},
      datapath_{&datapath},
      pool_{pool},
      ledger_{pool, start},
      time_{time},
      start_{start},
      depth_{datapath.info().tx_depth},
      data_depth_{depth_ - std::max(1U, depth_ / 8)},
      signal_interval_{std::min(kLongestSignalInterval, (depth_ + 1) / 2)},
      control_buffers_{std::max(2U, pool.available() / 16)},
      lent_buffers_{std::max(2 * control_buffers_ + 1, pool.available() / 4)} {}

int Transmitter::fast_limit() const noexcept {
    const auto left = [](std::uint32_t limit, std::uint32_t used) {
        return static_cast<int>(limit - std::min(limit, used));
    };
    if (in_batch() || contended_) return 0;
    return std::min({left(data_depth_, ledger_.unfinished()),
                     left(signal_interval_ - 1, ledger_.unsignaled()),
                     left(pool_.available(), control_buffers_) / 4});
}

void Transmitter::update_limit() noexcept {
    fast_posts_ = fast_limit();
    fast_window_ = holdable() - std::min(holdable(), static_cast<std::uint32_t>(fast_posts_));
}

template <class Condition>
bool Transmitter::reclaim_until(Condition has_room) noexcept {
    if (has_room()) [[likely]]
        return true;
    if (reap() && has_room()) return true;
    flush();
    if (has_room()) return true;
    if (ledger_.has_parked() || ledger_.unfinished() >= data_depth_) {
        static_cast<void>(await(ledger_.posted()));
    }
    return has_room();
}

bool Transmitter::can_post_data() noexcept {
    return reclaim_until([this] { return ledger_.unfinished() < data_depth_; });
}

bool Transmitter::can_take_data(bool turn) noexcept {
    return reclaim_until([&] { return pool_.available() > (turn ? 2 : 1) * control_buffers_; });
}

bool Transmitter::can_post_control() noexcept {
    return reclaim_until([this] { return has_control_room(); });
}

void Transmitter::post(Skb& skb, Skb* kept, const Destination& destination, bool signal) noexcept {
    assert(!ledger_.holds(skb) && ledger_.unfinished() < depth_);
    controls_before_data_ = 0;
    skb.marks.device_holds = false;
    skb.marks.stamped = kept != nullptr && kept->marks.stamped;
    ledger_.add_post(skb, true);  // even an inline packet is not copied yet
    // The original of a copy counts as held, so completions wait for it and it can still be
    // stamped.
    if (kept != nullptr && kept != &skb)
        SendLedger::stand_in(skb, *kept, skb.marks.user_piece_count > 0 || skb.marks.stamped);
    signal |= ledger_.unsignaled() >= signal_interval_;
    if (signal) ledger_.mark_signaled();
    posts_[waiting_count_] = {&skb.own, 1, signal ? Post::kSignaled : 0, destination};
    waiting_[waiting_count_++] = {.skb = &skb, .kept = kept};
    if (!in_batch() || waiting_count_ == kMaxPostBatch) post_waiting();
}

void Transmitter::post_control(const wire::Control& control, const Destination& destination,
                               bool signal) noexcept {
    Skb& skb = take();
    skb.own.length = static_cast<std::uint32_t>(wire::write_control(skb.data(), control));
    post_unsequenced(skb, destination, signal);
}

// It is signaled, so that a card which has stalled is found out.
void Transmitter::post_ping(const wire::Ping& ping, const Destination& destination) noexcept {
    Skb& skb = take();
    wire::write_ping(skb.data(), ping);
    skb.own.length = wire::kPingSize;
    post_unsequenced(skb, destination, true);
}

void Transmitter::post_unsequenced(Skb& skb, const Destination& destination, bool signal) noexcept {
    const std::uint32_t controls = controls_before_data_ + (contended_ ? 1 : 0);
    post(skb, nullptr, destination, signal);
    controls_before_data_ = controls;
}

void Transmitter::finish_packet(std::uint32_t place) noexcept {
    const auto [skb, bundle, kept] = waiting_[place];
    Post& post = posts_[place];
    // Stamped only now, or time spent in a batch would look like a queue in the fabric.
    if (skb->marks.stamped) {
        kept->stamp = data_stamp(time_.read()).raw();
        wire::store(skb->data() + wire::kAckOffset, kept->stamp);
    }
    if (bundle != nullptr) bundle->seal();
    if (skb->marks.user_piece_count > 0) {
        pieces_[place][0] = skb->own;
        std::copy_n(skb->user_pieces, skb->marks.user_piece_count, &pieces_[place][1]);
        post.pieces = pieces_[place].data();
        post.piece_count += skb->marks.user_piece_count;
    } else if (skb->own.length <= max_inline_) {
        post.flags |= Post::kInline;
        skb->marks.device_holds = false;
    }
}

[[gnu::noinline]] void Transmitter::post_waiting() noexcept {
    const std::uint32_t count = std::exchange(waiting_count_, 0);
    for (std::uint32_t place = 0; place < count; ++place) finish_packet(place);
    datapath_->post({posts_.data(), count});
    for (const Waiting& waiting : std::span{waiting_.data(), count}) {
        if (waiting.skb != waiting.kept) ledger_.release(*waiting.skb);
    }
    update_limit();
}

bool Transmitter::reap() noexcept {
    if (!ledger_.expects_completion()) return false;
    const std::uint32_t count = datapath_->reap();
    if (count == 0) return false;
    ledger_.finish(count);
    update_limit();
    return true;
}

bool Transmitter::await(PostNumber post) noexcept {
    if (ledger_.has_finished(post)) return true;
    if (ledger_.posted().since(post) < waiting_count_) flush();
    if (!ledger_.will_finish(post)) {
        flush();
        datapath_->signal_tail();
        ledger_.mark_signaled();
    }
    reap();
    return ledger_.has_finished(post);
}

void Transmitter::on_device_gone() noexcept {
    datapath_ = nullptr;
    ledger_.finish(ledger_.unfinished());
}

}  // namespace uct_ud
