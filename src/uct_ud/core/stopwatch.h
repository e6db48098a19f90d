// The time since an interface was opened.
#pragma once

#include "common/clock.h"
#include "uct_ud/wire/format.h"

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

/// Data packets have even stamps and control packets odd ones, so an echo says which it answers.
[[nodiscard]] constexpr wire::Stamp data_stamp(Nanos time) noexcept {
    return wire::Stamp{static_cast<std::uint32_t>(time / wire::kStampNanos) & ~1U};
}
[[nodiscard]] constexpr wire::Stamp control_stamp(Nanos time) noexcept {
    return data_stamp(time).next();
}

}  // namespace uct_ud
