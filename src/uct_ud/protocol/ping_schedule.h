// When to test the links to one interface.
#pragma once

#include <algorithm>
#include <utility>

#include "common/clock.h"

namespace uct_ud {

/// When the next round of PINGs is due. Events only bring it forward.
class PingSchedule {
  public:
    static constexpr Nanos kShortest = 25 * kMillisecond;

    explicit PingSchedule(Nanos now) noexcept : asked_at_{now}, heard_at_{now}, moved_at_{now} {}

    /// Asks for a round on all links, at least `interval` after the last such. Returns whether that
    /// is sooner than before.
    bool want(Nanos interval, Nanos earliest = 0) noexcept {
        const Nanos at = std::max(asked_all_at_ + interval, earliest);
        return std::exchange(wanted_at_, std::min(wanted_at_, at)) > at;
    }
    /// The same for the active links alone, at once.
    void want_news() noexcept { wants_news_ = true; }

    /// `keeps_open`: a firewall between may forget a link that is idle.
    [[nodiscard]] Nanos due(bool keeps_open, bool misses_a_link) const noexcept {
        if (wants_news_) return 0;
        Nanos interval = kNever;
        if (keeps_open) interval = unanswered_ > 0 && unanswered_ <= kRetries ? kSecond : kLongest;
        if (misses_a_link)
            interval = std::min(interval,
                                std::clamp((asked_at_ - moved_at_) / 8, 10 * kShortest, kLongest));
        const bool goes_on = interval != kNever && asked_at_ - heard_at_ < kPatience;
        return std::min(wanted_at_, goes_on ? asked_at_ + interval : kNever);
    }
    /// Returns whether the round that begins is on all links.
    [[nodiscard]] bool begin(Nanos now, bool misses_a_link) noexcept {
        const bool asks_all = wanted_at_ <= now || misses_a_link || unanswered_ > 0;
        if (asks_all) asked_all_at_ = now, wanted_at_ = kNever;
        asked_at_ = now;
        wants_news_ = false;
        ++unanswered_;
        return asks_all;
    }
    void on_answer(Nanos now) noexcept { heard_at_ = answered_at_ = now, unanswered_ = 0; }
    void on_move(Nanos now) noexcept { moved_at_ = now; }
    [[nodiscard]] Nanos answered_at() const noexcept { return answered_at_; }

  private:
    static constexpr Nanos kLongest = 15 * kSecond;
    static constexpr Nanos kPatience = 120 * kSecond;  ///< With a peer that answers nothing.
    static constexpr std::uint32_t kRetries = 3;

    Nanos asked_at_;
    Nanos heard_at_;
    Nanos moved_at_;
    Nanos answered_at_ = -kSecond;
    Nanos asked_all_at_ = -kSecond;
    Nanos wanted_at_ = kNever;
    std::uint32_t unanswered_ = 0;
    bool wants_news_ = false;
};

}  // namespace uct_ud
