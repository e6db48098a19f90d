// How many segments may wait in the device's own send queue.
#pragma once

#include <boost/circular_buffer.hpp>

#include "uct_ud/memory/send_ledger.h"

namespace uct_ud {

/// ACKs and small messages wait behind them, and a peer takes that wait for congestion. So the
/// queue holds what the link carries in a few microseconds, and more only while it drains slower
/// than the link could. A device that does not tell its rate has no limit.
class BulkQueue {
  public:
    /// May throw std::bad_alloc.
    explicit BulkQueue(const DatapathInfo& device)
        : packet_time_{device.packet_time()},
          most_{3.0 * device.tx_depth},
          least_{packet_time_ == 0 ? most_
                                   : std::min(std::max(kLeastTime / packet_time_, 4.0), most_)} {}

    /// How many may be posted now.
    [[nodiscard]] std::uint32_t room(const SendLedger& ledger, Nanos now) noexcept {
        const std::uint32_t before = held_;
        for (; !runs_.empty() && ledger.has_finished(runs_.front().last); runs_.pop_front()) {
            held_ -= runs_.front().count;
        }
        if (refused_at_ != kNever) on_wait(now - refused_at_, before - held_);
        refused_at_ = held_ >= limit_ ? now : kNever;
        return held_ >= limit_ ? 0 : signal_interval();
    }
    /// The queue is refilled in thirds.
    [[nodiscard]] std::uint32_t signal_interval() const noexcept {
        return std::max(1U, static_cast<std::uint32_t>(limit_ / 3));
    }
    /// The last `count` posts were segments. Returns whether the last of them needs a signal.
    [[nodiscard]] bool on_posted(const SendLedger& ledger, std::uint32_t count) noexcept {
        held_ += count;
        if (runs_.empty() || (!runs_.full() && ledger.will_finish(runs_.back().last)))
            runs_.push_back({});
        runs_.back() = {ledger.posted(), runs_.back().count + count};
        return runs_.back().count >= signal_interval();
    }

  private:
    /// Segments that finish together.
    struct Run {
        PostNumber last;
        std::uint32_t count = 0;
    };
    static constexpr std::size_t kMostRuns = 32;
    static constexpr double kLeastTime = 2400;  // ns: outlasts a completion and a poll
    static constexpr double kPacketsToJudge = 32;
    static constexpr double kTolerableLack = 1.15;
    static constexpr double kShrinking = 0.9;

    void on_wait(Nanos duration, std::uint32_t finished) noexcept {
        waited_ += static_cast<double>(duration);
        carried_ += finished * packet_time_;
        const bool is_instant = held_ == 0 && duration == 0;
        if (!is_instant && waited_ < std::max(kPacketsToJudge, 2 * limit_) * packet_time_) return;
        const double lack = is_instant ? 2 : waited_ / std::max(carried_, waited_ / 2);
        limit_ = std::clamp(limit_ * (lack > kTolerableLack ? lack : kShrinking), least_, most_);
        waited_ = carried_ = 0;
    }

    double packet_time_;  ///< In nanoseconds, as are `waited_` and `carried_`.
    double most_;
    double least_;
    double limit_ = least_;
    boost::circular_buffer<Run> runs_{kMostRuns};
    std::uint32_t held_ = 0;
    Nanos refused_at_ = kNever;
    double waited_ = 0;   ///< With segments held back.
    double carried_ = 0;  ///< What the link needs for those that finished meanwhile.
};

}  // namespace uct_ud
