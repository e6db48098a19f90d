// When a receiver sends an ACK of its own, and what it echoes.
#pragma once

#include <algorithm>
#include <limits>

#include "common/clock.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

class AckSchedule {
  public:
    explicit AckSchedule(Psn expected) noexcept : told_{expected}, told_when_timed_{expected} {}

    /// `expected` rides on a data packet.
    void on_piggyback(Psn expected) noexcept { told_ = expected; }
    /// The peer needs an ACK now.
    void hurry() noexcept { urgent_ = true; }
    /// There is something to say that cannot ride on data.
    void on_sack_news() noexcept { sack_news_ = true; }

    /// The packet with this stamp reached the host no earlier than `not_before`.
    void on_stamp(wire::Stamp stamp, Nanos not_before) noexcept {
        echo_ = stamp;
        echo_not_before_ = not_before;
        echo_flags_ = wire::Report::kHasEcho | wire::Report::kFreshEcho;
    }

    [[nodiscard]] Psn told() const noexcept { return told_; }
    [[nodiscard]] bool is_owed(Psn expected) const noexcept {
        return expected != told_ || sack_news_;
    }
    /// When an ACK must go, or kNever. The delay starts with the first call that finds one owed.
    [[nodiscard]] Nanos deadline(Psn expected, Nanos now, Nanos delay) noexcept {
        if (urgent_) return now;
        if (!is_owed(expected)) return due_ = kNever;
        if (due_ == kNever || (told_ != told_when_timed_ && !sack_news_)) {
            due_ = now + delay;
            told_when_timed_ = told_;
        }
        return due_;
    }

    /// For a control packet that is sent now.
    void write_echo(wire::Report& report, Psn expected, Nanos now) noexcept {
        constexpr Nanos kLongest = std::numeric_limits<std::uint32_t>::max();
        report.echo = echo_;
        report.echo_wait = static_cast<std::uint32_t>(
            std::clamp<Nanos>((now - echo_not_before_) / wire::kStampNanos, 0, kLongest));
        report.flags |= echo_flags_;
        echo_flags_ &= wire::Report::kHasEcho;
        told_ = expected;
        urgent_ = sack_news_ = false;
        due_ = kNever;
    }

  private:
    Psn told_;
    Psn told_when_timed_;
    wire::Stamp echo_;
    std::uint8_t echo_flags_ = 0;
    bool urgent_ = false;
    bool sack_news_ = false;
    Nanos due_ = kNever;
    Nanos echo_not_before_ = 0;
};

}  // namespace uct_ud
