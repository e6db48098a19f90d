// The time since its making, for code that seldom reads the clock.
#pragma once

#include <utility>

#include "common/clock.h"

namespace uct_ud {

class Stopwatch {
  public:
    explicit Stopwatch(Clock& clock) noexcept : clock_{clock}, origin_{clock.read()} {}

    Nanos read() noexcept { return last_ = static_cast<Nanos>(clock_.read() - origin_); }
    /// What read() last returned.
    [[nodiscard]] Nanos last() const noexcept { return last_; }
    /// read(), once for each progress call that keeps time.
    Nanos tick() noexcept {
        previous_ = std::exchange(tick_, read());
        return tick_;
    }
    /// last() is stale after a pause, so a `time` that was taken from it since the tick before the
    /// last moves up to the last. Just before it, so that this happens only once.
    void date(Nanos& time) const noexcept {
        if (time >= previous_ && time < tick_) time = tick_ - 1;
    }
    void sleep(Nanos duration) noexcept { clock_.sleep(duration); }

  private:
    Clock& clock_;
    std::uint64_t origin_;
    Nanos last_ = 0;
    Nanos tick_ = 0;
    Nanos previous_ = 0;
};

}  // namespace uct_ud
