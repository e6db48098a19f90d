// The time since an interface was opened.
#pragma once

#include <utility>

#include "common/clock.h"

namespace uct_ud {

class Stopwatch {
  public:
    /// Virtual time can jump between any two calls, so only real time may go unread.
    Stopwatch(Clock& clock, bool is_real) noexcept
        : clock_{clock}, origin_{clock.read()}, is_real_{is_real} {}

    Nanos read() noexcept { return last_ = static_cast<Nanos>(clock_.read() - origin_); }
    [[nodiscard]] bool is_real() const noexcept { return is_real_; }
    /// What read() last returned.
    [[nodiscard]] Nanos last() const noexcept { return last_; }
    /// The clock costs more than an empty poll, and so adds to latency. A caller that has been
    /// spinning for a while need not read it for a few calls.
    Nanos read_in_loop() noexcept {
        const Nanos before = std::exchange(last_in_loop_, read());
        spins_ = last_ - before < kSpinGap && is_real_ ? spins_ + 1 : 0;
        skips_left_ = spins_ >= kSpinsBeforeSkipping ? kSkips : 0;
        return last_;
    }
    [[nodiscard]] bool may_skip_reading() noexcept { return skips_left_-- > 0; }
    /// The next poll may be a long time away.
    void stop_skipping() noexcept { skips_left_ = 0; }

    void sleep(Nanos duration) noexcept { clock_.sleep(duration); }

  private:
    static constexpr Nanos kSpinGap = 8 * kMicrosecond;
    static constexpr std::uint64_t kSpinsBeforeSkipping = 16;
    static constexpr int kSkips = 3;

    Clock& clock_;
    std::uint64_t origin_;
    bool is_real_;
    Nanos last_ = 0;
    Nanos last_in_loop_ = 0;
    std::uint64_t spins_ = 0;
    int skips_left_ = 0;
};

}  // namespace uct_ud
