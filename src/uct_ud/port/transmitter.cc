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
                     static_cast<int>(holdable() / 2)});
}

void Transmitter::update_limit() noexcept {
    fast_posts_ = fast_limit();
    fast_window_ = holdable() - static_cast<std::uint32_t>(fast_posts_);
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

Transmitter::Waiting& Transmitter::enqueue(Skb& skb, const Destination& destination, bool signal,
                                           bool transient) noexcept {
    assert(!ledger_.holds(skb) && ledger_.unfinished() < depth_);
    skb.marks.device_holds = false;
    // In a batch even an inline packet is not copied yet.
    ledger_.add_post(skb,
                     in_batch() || skb.marks.user_piece_count > 0 || skb.own.length > max_inline_);
    signal |= ledger_.unsignaled() >= signal_interval_;
    if (signal) ledger_.mark_signaled();
    posts_[waiting_count_] = {&skb.own, 1, signal ? Post::kSignaled : 0, destination};
    Waiting& waiting = waiting_[waiting_count_++];
    waiting.skb = &skb;
    waiting.bundle = nullptr;
    waiting.original = nullptr;
    waiting.transient = transient;
    return waiting;
}

void Transmitter::flush_if_due() noexcept {
    if (!in_batch() || waiting_count_ == kMaxPostBatch) post_waiting();
}

void Transmitter::post(Skb& skb, Skb& kept, const Destination& destination, bool signal) noexcept {
    controls_before_data_ = 0;
    Waiting& waiting = enqueue(skb, destination, signal, &skb != &kept);
    if (&skb != &kept) {
        skb.marks.stamped = kept.marks.stamped;
        waiting.original = &kept;
        // The original counts as held, so completions wait for it and it can still be stamped.
        SendLedger::stand_in(skb, kept, skb.marks.user_piece_count > 0 || skb.marks.stamped);
    }
    flush_if_due();
}

void Transmitter::post_control(const wire::Control& control, const Destination& destination,
                               bool signal) noexcept {
    Skb& skb = take();
    ++control_posts_;
    controls_before_data_ += contended_ ? 1 : 0;
    skb.own.length = static_cast<std::uint32_t>(wire::write_control(skb.data(), control));
    enqueue(skb, destination, signal, true);
    flush_if_due();
}

void Transmitter::finish_packet(Waiting& waiting, Post& post) noexcept {
    Skb& skb = *waiting.skb;
    if (waiting.bundle != nullptr) waiting.bundle->seal();
    if (skb.marks.user_piece_count > 0) {
        waiting.pieces[0] = skb.own;
        std::copy_n(skb.user_pieces, skb.marks.user_piece_count, &waiting.pieces[1]);
        post.pieces = waiting.pieces.data();
        post.piece_count += skb.marks.user_piece_count;
    } else if (skb.own.length <= max_inline_) {
        post.flags |= Post::kInline;
        skb.marks.device_holds = false;
    }
}

[[gnu::noinline]] void Transmitter::post_waiting() noexcept {
    const std::uint32_t count = std::exchange(waiting_count_, 0);
    bool clock_read = false;
    for (std::uint32_t i = 0; i < count; ++i) {
        Skb& skb = *waiting_[i].skb;
        // Stamped only now, or time spent in a batch would look like a queue in the fabric.
        if (skb.marks.stamped) {
            if (!std::exchange(clock_read, true)) time_.read();
            skb.stamp = data_stamp(time_.last()).raw();
            wire::store(skb.data() + wire::kAckOffset, skb.stamp);
            if (waiting_[i].original != nullptr) waiting_[i].original->stamp = skb.stamp;
        }
        finish_packet(waiting_[i], posts_[i]);
    }
    if (count == 1 && posts_[0].piece_count == 1) {
        datapath_->post_one(*posts_[0].pieces, posts_[0].flags, posts_[0].destination);
    } else {
        datapath_->post({posts_.data(), count});
    }
    for (std::uint32_t i = 0; i < count; ++i) {
        if (waiting_[i].transient) ledger_.release(*waiting_[i].skb);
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
