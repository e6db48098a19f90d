// An application that sleeps between progress calls.
#pragma once

#include "uct_ud/iface/progress_loop.h"
#include "uct_ud/iface/waker.h"

namespace uct_ud {

/// Once armed it stays so until it is woken, as no progress call proves that nobody sleeps.
class Sleeper {
  public:
    Sleeper(Port& port, Scheduler& scheduler, ProgressLoop& loop) noexcept
        : port_{port}, scheduler_{scheduler}, loop_{loop} {}

    Result<int> event_fd() noexcept;
    Status arm() noexcept;
    [[nodiscard]] bool is_armed() const noexcept { return armed_; }
    void disarm() noexcept { armed_ = false; }
    /// Makes the descriptor readable if it is armed.
    void wake() noexcept;
    /// After a call that may have made work for a thread which sleeps on the descriptor.
    void wake_if_needed(bool did_work) noexcept;
    /// When the descriptor is readable without an event of the device, or kNever.
    [[nodiscard]] Nanos wakes_at() const noexcept { return wakes_at_; }

    /// Asks the device for an event. Returns how long a thread whose next work is `due` may sleep.
    [[nodiscard]] Nanos prepare_sleep(Nanos due) noexcept;

  private:
    Port& port_;
    Scheduler& scheduler_;
    ProgressLoop& loop_;
    Waker waker_;
    bool armed_ = false;
    bool hears_of_sends_ = false;  ///< The device was armed for send completions too.
    Nanos armed_until_ = kNever;
    Nanos wakes_at_ = kNever;
};

}  // namespace uct_ud
