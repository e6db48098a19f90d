// What the answers to PINGs show of one link.
#pragma once

#include <bit>
#include <utility>

#include "uct_ud/protocol/stamp.h"

namespace uct_ud {

/// A link is judged only beside others that were asked in the same round, so a peer that is slow
/// or stopped counts against none.
class LinkHealth {
  public:
    /// The peer is known to receive by it.
    [[nodiscard]] bool is_proven() const noexcept { return is_proven_; }
    [[nodiscard]] bool is_left() const noexcept { return is_left_; }
    [[nodiscard]] bool is_usable() const noexcept { return is_proven_ && !is_left_; }
    [[nodiscard]] bool is_asked() const noexcept { return is_asked_; }
    [[nodiscard]] bool has_answered() const noexcept { return has_answered_; }
    [[nodiscard]] bool missed_last() const noexcept { return (misses_ & 1U) != 0; }
    [[nodiscard]] int recent_misses() const noexcept { return std::popcount(misses_ & kRecent); }
    [[nodiscard]] bool is_dead() const noexcept { return misses_ == ~0U; }
    /// One that has never answered is asked a few times in a row, and then seldom.
    [[nodiscard]] bool is_new() const noexcept { return !is_proven_ && tries_ < kFirstTries; }
    [[nodiscard]] bool may_be_asked(Nanos now) const noexcept {
        return is_proven_ || is_new() || now - asked_at_ >= kRetryInterval;
    }

    /// The link's token has left, in a round or in an answer.
    void on_offered(Nanos now) noexcept { offered_at_ = now; }
    void on_asked(Nanos now) noexcept {
        is_asked_ = true;
        asked_at_ = now;
        if (is_new()) ++tries_;
    }
    void on_proof() noexcept {
        if (!std::exchange(is_proven_, true)) misses_ = 0;
    }
    /// For a packet with the link's token. False if it is a replay.
    bool on_answer(wire::Stamp echo, Nanos now) noexcept {
        const Nanos age = control_stamp(now).since(echo) * wire::kStampNanos;
        const Nanos asked = now - now % (2 * wire::kStampNanos) - age;
        if (age < 0 || age > kLongestAnswer || asked <= answered_ask_ || asked > offered_at_)
            return false;
        answered_ask_ = asked;
        on_proof();
        if (is_asked_ && !has_answered_) {
            has_answered_ = true;
        } else {
            misses_ &= misses_ - 1;  // it was only late
        }
        return true;
    }

    /// Ends a round in which some link has answered.
    void record() noexcept {
        if (!is_asked_) return;
        misses_ = misses_ << 1U | (has_answered_ ? 0U : 1U);
        if (is_left_ && std::countr_zero(misses_) >= kCleanToReturn) take_back();
    }
    /// After record(). `fewest` are the recent misses of the best link that has answered.
    void compare(int fewest) noexcept {
        is_left_ |= is_proven_ && is_asked_ && recent_misses() >= fewest + kMissesToLeave;
        is_asked_ = has_answered_ = false;
    }
    void take_back() noexcept { is_left_ = false; }

  private:
    static constexpr std::uint32_t kRecent = 0xffff;
    static constexpr int kMissesToLeave = 3;
    static constexpr int kCleanToReturn = 24;
    static constexpr std::uint8_t kFirstTries = 4;
    static constexpr Nanos kRetryInterval = 500 * kMillisecond;
    static constexpr Nanos kLongestAnswer = 4 * kSecond;

    Nanos asked_at_ = 0;
    Nanos offered_at_ = -kSecond;
    Nanos answered_ask_ = -kSecond;  ///< When the latest PING that has an answer left.
    std::uint32_t misses_ = 0;       ///< A bit for each round, the last one lowest.
    std::uint8_t tries_ = 0;
    bool is_proven_ = false;
    bool is_left_ = false;
    bool is_asked_ = false;
    bool has_answered_ = false;
};

}  // namespace uct_ud
