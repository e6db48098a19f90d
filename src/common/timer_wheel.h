// Timers that cost the same however many there are.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstdint>

#include "common/clock.h"

namespace uct_ud {

/// Leaves its wheel when it is destroyed.
class Timer {
  public:
    /// kNever unless it is scheduled.
    [[nodiscard]] Nanos due() const noexcept { return due_; }
    void cancel() noexcept {
        hook_.unlink();
        due_ = kNever;
    }

  private:
    friend class TimerWheel;
    using Hook = boost::intrusive::list_member_hook<
        boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

    Hook hook_;
    Nanos due_ = kNever;
};

/// A hierarchical wheel. A timer expires no earlier than it is due and under one tick later.
/// Times start at 0 and never go back.
class TimerWheel {
  public:
    static constexpr unsigned kTickBits = 8;
    static constexpr Nanos kTick = Nanos{1} << kTickBits;

    /// Replaces the timer's earlier schedule. Requires 0 <= due < kNever - kTick.
    void schedule(Timer& timer, Nanos due) noexcept;
    /// Takes out one timer that has expired by `now`, or returns null.
    [[nodiscard]] Timer* pop_expired(Nanos now) noexcept;
    /// pop_expired() returns null before this time, and may still do so then.
    [[nodiscard]] Nanos next_check() const noexcept { return next_check_; }

  private:
    static constexpr unsigned kSlotBits = 6;
    static constexpr unsigned kLevels = 10;
    using List =
        boost::intrusive::list<Timer,
                               boost::intrusive::member_hook<Timer, Timer::Hook, &Timer::hook_>,
                               boost::intrusive::constant_time_size<false>>;

    void place(Timer& timer) noexcept;
    [[nodiscard]] std::uint64_t slot_start(unsigned level, unsigned slot) const noexcept;

    Nanos next_check_ = kNever;
    std::uint64_t tick_ = 0;
    std::array<std::uint64_t, kLevels> occupied_{};  // a cancel leaves its slot's bit set
    List expired_;
    std::array<std::array<List, 1U << kSlotBits>, kLevels> slots_;
};

}  // namespace uct_ud
