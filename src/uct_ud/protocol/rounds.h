// When a busy interface gets round to the ACKs and timers of flows with plain traffic.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/clock.h"

namespace uct_ud {

/// An ACK is free when the interface is idle, and dear when it is busy. So such flows wait in a
/// queue, which this paces: a round through it is spread over so many data packets that it adds
/// little to each, and it is hurried as soon as data pauses for the ACK delay. After a loss nothing
/// is deferred for a while, as more are likely.
class Rounds {
  public:
    /// Waking more flows would delay the caller, and their ACKs could overrun a peer.
    static constexpr std::uint32_t kMostAtOnce = 64;

    explicit Rounds(Nanos ack_delay) noexcept : ack_delay_{ack_delay} {}

    void on_deferred() noexcept {
        if (waiting_++ == 0) due_ = 0;
    }
    void on_woken() noexcept {
        if (--waiting_ == 0) due_ = kNever;
    }
    /// `traffic` counts the data packets sent and received so far, here and below.
    void on_loss(std::uint64_t traffic) noexcept {
        if (traffic - std::exchange(loss_at_, traffic) > kLossMemory) losses_ = 0;
        // Waking a long queue costs much, so it takes as much more evidence.
        if (++losses_ * kFlowsPerLoss < waiting_) return;
        eager_until_ = traffic + kEagerPackets;
        eager_ = true;
    }
    [[nodiscard]] bool is_eager() const noexcept { return eager_; }

    /// When to call step() if no packet comes first, or kNever.
    [[nodiscard]] Nanos due() const noexcept { return due_; }
    /// Returns how many of the waiting flows to wake now.
    [[nodiscard]] std::uint32_t step(Nanos now, std::uint64_t traffic) noexcept {
        if (traffic != seen_traffic_) {
            seen_traffic_ = traffic;
            idle_ = false;
            eager_ = traffic < eager_until_;
            if (waiting_ == 0) return 0;
            const bool first = std::exchange(due_, now + ack_delay_) == 0;
            const bool paces = first || eager_ || traffic - paced_traffic_ >= kPacketsPerStep ||
                               now - paced_at_ >= kLongestStep;
            return paces ? pace(now, first) : 0;
        }
        if (now < due_) return 0;
        if (due_ == 0 && !idle_) {
            due_ = now + ack_delay_;
            return pace(now, true);
        }
        idle_ = true;
        due_ = now + 1;
        return take(kMostAtOnce);
    }
    /// Whether data had paused at the last step().
    [[nodiscard]] bool is_idle() const noexcept { return idle_; }
    /// Whether a flow may be deferred again, rather than be given a timer.
    [[nodiscard]] bool is_busy() const noexcept { return !idle_ && !eager_; }
    /// How many rounds there have been.
    [[nodiscard]] std::uint32_t number() const noexcept { return number_; }

  private:
    static constexpr double kShortestRound = 512;  // packets
    static constexpr double kPacketsPerFlow = 16;
    static constexpr double kLongestRound = 32 * kMillisecond;
    static constexpr std::uint64_t kPacketsPerStep = 64;
    static constexpr Nanos kLongestStep = 250 * kMicrosecond;
    static constexpr std::uint64_t kEagerPackets = 2048;
    static constexpr std::uint64_t kLossMemory = 8192;  // packets
    static constexpr std::uint64_t kFlowsPerLoss = 128;

    /// With `restart` the queue was empty, so what has passed does not count.
    std::uint32_t pace(Nanos now, bool restart) noexcept {
        const auto packets =
            static_cast<double>(seen_traffic_ - std::exchange(paced_traffic_, seen_traffic_));
        const auto elapsed = static_cast<double>(now - std::exchange(paced_at_, now));
        if (eager_) return take(kMostAtOnce);
        if (restart) return 0;
        earned_ += std::max(packets * std::min(waiting_ / kShortestRound, 1 / kPacketsPerFlow),
                            waiting_ * elapsed / kLongestRound);
        return take(static_cast<std::uint32_t>(std::min<double>(earned_, kMostAtOnce)));
    }
    std::uint32_t take(std::uint32_t count) noexcept {
        count = std::min(count, waiting_);
        earned_ = std::clamp(earned_ - count, 0.0, 1.0);
        taken_ += count;
        if (taken_ >= waiting_) {
            taken_ = 0;
            ++number_;
        }
        return count;
    }

    bool eager_ = false;
    bool idle_ = false;
    std::uint32_t waiting_ = 0;
    Nanos due_ = kNever;
    std::uint32_t taken_ = 0;  ///< In this round.
    std::uint32_t number_ = 0;
    double earned_ = 0;
    Nanos ack_delay_;
    Nanos paced_at_ = 0;
    std::uint64_t paced_traffic_ = 0;
    std::uint64_t seen_traffic_ = 0;
    std::uint64_t losses_ = 0;
    std::uint64_t loss_at_ = 0;
    std::uint64_t eager_until_ = 0;
};

}  // namespace uct_ud
