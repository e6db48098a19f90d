// When one receiver sends an ACK of its own, and what that says of time.
#pragma once

#include <limits>

#include "common/stopwatch.h"
#include "uct_ud/protocol/ack_policy.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// It never waits longer than it has told the peer, who therefore guesses nothing.
class AckSchedule {
  public:
    AckSchedule(Psn ack, const AckPolicy& policy) noexcept
        : told_ack_{ack},
          carried_ack_{ack},
          first_ack_{ack},
          told_delay_{static_cast<std::int32_t>(policy.shortest())} {}

    /// `ack` rides on a data packet.
    void on_piggyback(Psn ack) noexcept {
        told_ack_ = carried_ack_ = ack;
        owed_since_ = kNever;
    }
    [[nodiscard]] bool owes(Psn ack) const noexcept { return ack != told_ack_; }
    /// Whether `ack` has yet to ride on data, and whether any new ack ever has.
    [[nodiscard]] bool is_uncarried(Psn ack) const noexcept { return ack != carried_ack_; }
    [[nodiscard]] bool has_carried_any() const noexcept { return carried_ack_ != first_ack_; }
    /// Starts the delay if `ack` is owed and none runs. Returns whether it did.
    bool start_delay(Psn ack, Nanos now) noexcept {
        if (!owes(ack) || owed_since_ != kNever) return false;
        owed_since_ = now;
        return true;
    }
    [[nodiscard]] Nanos told_delay() const noexcept { return told_delay_; }
    /// A delay that has grown fourfold is worth one ACK to tell the peer, as it saves many.
    [[nodiscard]] bool is_outdated(const AckPolicy& policy) const noexcept {
        return policy.delay() > 4 * told_delay();
    }
    void date(const Stopwatch& time) noexcept { time.date(owed_since_); }
    /// There is something to say that cannot ride on data.
    void report_by(Nanos due) noexcept { report_due_ = std::min(report_due_, due); }
    /// When an ACK must go, or kNever.
    [[nodiscard]] Nanos deadline(const AckPolicy& policy) const noexcept {
        if (owed_since_ == kNever) return report_due_;
        return std::min(report_due_, owed_since_ + std::min(told_delay(), policy.delay()));
    }

    /// The packet with this stamp reached the host no earlier than `not_before`.
    void on_stamp(wire::Stamp stamp, Nanos not_before) noexcept {
        if (keeps_echo_) return;
        echo_ = stamp;
        echo_not_before_ = not_before;
        echo_flags_ = wire::Report::kHasEcho | wire::Report::kFreshEcho;
    }

    /// No later stamp replaces the last one before it has been echoed.
    void keep_echo() noexcept { keeps_echo_ = true; }

    /// For a control packet that is sent now.
    void write(wire::Report& report, Psn ack, Nanos now, const AckPolicy& policy) noexcept {
        constexpr Nanos kLongest = std::numeric_limits<std::uint32_t>::max();
        told_delay_ = static_cast<std::int32_t>(policy.delay());
        // The margin is for the ACKs that are due at the same time.
        report.ack_delay = static_cast<std::uint32_t>(told_delay_ + told_delay_ / 8);
        report.echo = echo_;
        report.echo_wait = static_cast<std::uint32_t>(
            std::clamp<Nanos>((now - echo_not_before_) / wire::kStampNanos, 0, kLongest));
        report.flags |= echo_flags_;
        echo_flags_ &= wire::Report::kHasEcho;
        keeps_echo_ = false;
        told_ack_ = ack;
        owed_since_ = report_due_ = kNever;
    }

  private:
    Psn told_ack_;
    Psn carried_ack_;
    Psn first_ack_;
    std::int32_t told_delay_;
    Nanos owed_since_ = kNever;
    Nanos report_due_ = kNever;
    Nanos echo_not_before_ = 0;
    wire::Stamp echo_;
    std::uint8_t echo_flags_ = 0;
    bool keeps_echo_ = false;
};

}  // namespace uct_ud
