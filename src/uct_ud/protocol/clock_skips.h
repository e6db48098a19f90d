// Which progress calls may do without the time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/clock.h"

namespace uct_ud {

/// Reading the clock costs more than an empty poll, and waits for the copies before it. So a caller
/// that has long been calling in quick succession has it read only every few calls. If it then
/// slows down, timers are late once, by those calls.
class ClockSkips {
  public:
    static constexpr std::uint32_t kMostInARow = 7;

    /// Readings are to be at most `longest_gap` apart.
    explicit ClockSkips(Nanos longest_gap) noexcept : longest_gap_{longest_gap} {}

    /// Whether this call may skip its reading.
    [[nodiscard]] bool take() noexcept {
        if (left_ == 0) return false;
        --left_;
        return true;
    }
    void on_reading(Nanos now) noexcept {
        const Nanos gap = now - std::exchange(read_at_, now);
        if (gap <= longest_gap_) {
            quick_ = std::min(quick_ + 1, kMostInARow * kReadingsPerSkip);
        } else {
            quick_ -= gap > kPause * longest_gap_ ? quick_ : std::min(quick_, kReadingsPerSkip);
        }
        left_ = quick_ / kReadingsPerSkip;
    }

  private:
    static constexpr std::uint32_t kReadingsPerSkip = 32;
    static constexpr Nanos kPause = 16;  // gaps

    std::uint32_t left_ = 0;
    std::uint32_t quick_ = 0;  ///< Recent readings that came in time.
    Nanos read_at_ = 0;
    Nanos longest_gap_;
};

}  // namespace uct_ud
