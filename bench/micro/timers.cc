// The timer wheel, whose costs should not grow with the number of timers. An item is a timer.
#include <vector>

#include "common/timer_wheel.h"
#include "items.h"

namespace uct_ud::micro {
namespace {

/// What nearly always happens to a retransmission timer: it is put off before it is due.
void timer_put_off(benchmark::State& state) {
    TimerWheel wheel;
    std::vector<Timer> timers(static_cast<std::size_t>(state.range(0)));
    Nanos due = kMillisecond;
    std::size_t next = 0;
    std::int64_t moved = 0;
    for ([[maybe_unused]] auto iteration : state) {
        wheel.schedule(timers[next], due += TimerWheel::kTick);
        moved += timers[next].due() == due ? 1 : 0;
        if (++next == timers.size()) next = 0;
    }
    report_items(state, moved, 1);
}
BENCHMARK(timer_put_off)->ArgName("timers")->Arg(1)->Arg(1000)->Arg(100'000);

/// One timer expires at each step of time, and is scheduled again behind all the others.
void timer_expire(benchmark::State& state) {
    constexpr Nanos kStep = 4 * TimerWheel::kTick;
    TimerWheel wheel;
    std::vector<Timer> timers(static_cast<std::size_t>(state.range(0)));
    Nanos last_due = 0;
    for (Timer& timer : timers) wheel.schedule(timer, last_due += kStep);
    Nanos now = TimerWheel::kTick;
    std::int64_t expired = 0;
    for ([[maybe_unused]] auto iteration : state) {
        now += kStep;
        while (Timer* timer = wheel.pop_expired(now)) {
            wheel.schedule(*timer, last_due += kStep);
            ++expired;
        }
    }
    report_items(state, expired, 1);
}
BENCHMARK(timer_expire)->ArgName("timers")->Arg(1)->Arg(1000)->Arg(100'000);

}  // namespace
}  // namespace uct_ud::micro
