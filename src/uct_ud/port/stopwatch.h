// The time since an interface was opened.
#pragma once

#include "common/clock.h"

namespace uct_ud {

class Stopwatch {
  public:
    explicit Stopwatch(Clock& clock) noexcept : clock_{clock}, origin_{clock.read()} {}

    Nanos read() noexcept { return last_ = static_cast<Nanos>(clock_.read() - origin_); }
    /// What read() last returned.
    [[nodiscard]] Nanos last() const noexcept { return last_; }
    void sleep(Nanos duration) noexcept { clock_.sleep(duration); }

  private:
    Clock& clock_;
    std::uint64_t origin_;
    Nanos last_ = 0;
};

}  // namespace uct_ud
