// The round-trip time to one peer.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdlib>

#include "common/clock.h"

namespace uct_ud {

class RttEstimator {
  public:
    /// The timeout before the first sample.
    static constexpr Nanos kFirstTimeout = kMillisecond;

    /// From what an earlier estimator knew, or zeros.
    RttEstimator(Nanos smoothed, Nanos min) noexcept
        : smoothed_{smoothed}, variation_{smoothed / 4}, min_{min} {}

    /// Requires sample > 0.
    void add(Nanos sample) noexcept {
        assert(sample > 0);
        min_ = min_ == 0 ? sample : std::min(min_, sample);
        // A timeout only sends a probe, so an early one is cheap and a late one is not: one pause
        // of a host barely raises the estimate, and one quick answer undoes many pauses.
        if (smoothed_ == 0 || sample < smoothed_ / 4) {
            smoothed_ = sample;
            variation_ = sample / 4;
            return;
        }
        sample = std::min(sample, 2 * smoothed_ + 4 * kMicrosecond);
        variation_ += (std::abs(sample - smoothed_) - variation_) / 4;
        smoothed_ += (sample - smoothed_) / 8;
    }

    /// The path has become longer.
    void raise_min(Nanos min) noexcept { min_ = min; }

    /// 0 before the first sample.
    [[nodiscard]] Nanos smoothed() const noexcept { return smoothed_; }
    [[nodiscard]] Nanos min() const noexcept { return min_; }

    /// When an answer is overdue.
    [[nodiscard]] Nanos timeout() const noexcept {
        if (smoothed_ == 0) return kFirstTimeout;
        return smoothed_ + std::max({4 * variation_, smoothed_ / 8, kMicrosecond});
    }

  private:
    Nanos smoothed_;
    Nanos variation_;
    Nanos min_;
};

}  // namespace uct_ud
