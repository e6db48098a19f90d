#include "common/timer_wheel.h"

#include <algorithm>
#include <bit>
#include <cassert>

namespace uct_ud {

void TimerWheel::schedule(Timer& timer, Nanos due) noexcept {
    assert(due >= 0 && due < kNever - kTick);
    timer.hook_.unlink();
    timer.due_ = due;
    place(timer);
}

// A timer sits at the level of the highest digit in which its tick differs from the current one.
void TimerWheel::place(Timer& timer) noexcept {
    const auto tick = static_cast<std::uint64_t>(timer.due_ + kTick - 1) >> kTickBits;
    if (tick <= tick_) {
        expired_.push_back(timer);
        next_check_ = 0;
        return;
    }
    const auto level = static_cast<unsigned>(63 - std::countl_zero(tick ^ tick_)) / kSlotBits;
    const auto slot = static_cast<unsigned>(tick >> (level * kSlotBits)) % (1U << kSlotBits);
    slots_[level][slot].push_back(timer);
    occupied_[level] |= std::uint64_t{1} << slot;
    next_check_ = std::min(next_check_, static_cast<Nanos>(slot_start(level, slot) << kTickBits));
}

std::uint64_t TimerWheel::slot_start(unsigned level, unsigned slot) const noexcept {
    const unsigned shift = level * kSlotBits;
    return ((tick_ >> (shift + kSlotBits) << kSlotBits) | slot) << shift;
}

Timer* TimerWheel::pop_expired(Nanos now) noexcept {
    const auto now_tick = static_cast<std::uint64_t>(now) >> kTickBits;
    while (expired_.empty()) {
        unsigned level = 0;
        while (level < kLevels && occupied_[level] == 0) ++level;
        if (level == kLevels) {
            tick_ = now_tick;
            next_check_ = kNever;
            return nullptr;
        }
        const auto slot = static_cast<unsigned>(std::countr_zero(occupied_[level]));
        List& timers = slots_[level][slot];
        if (!timers.empty()) {
            const std::uint64_t start = slot_start(level, slot);
            tick_ = std::min(start, now_tick);
            if (start > now_tick) {
                next_check_ = static_cast<Nanos>(start << kTickBits);
                return nullptr;
            }
        }
        occupied_[level] &= occupied_[level] - 1;
        while (!timers.empty()) {
            Timer& timer = timers.front();
            timers.pop_front();
            place(timer);
        }
    }
    Timer& timer = expired_.front();
    timer.cancel();
    return &timer;
}

}  // namespace uct_ud
