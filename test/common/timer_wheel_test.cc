#include "common/timer_wheel.h"

#include <array>
#include <map>

#include "common/property.h"

namespace uct_ud {
namespace {

TEST(TimerWheel, ExpiresEachTimerOnceNeverEarlyAndUnderATickLate) {
    expect_property([] {
        std::array<Timer, 8> timers;
        TimerWheel wheel;
        std::map<const Timer*, Nanos> model;
        Nanos now = 0;
        const auto any_duration = [] { return static_cast<Nanos>(below(1ULL << below(48))); };
        for (int step = 0; step < 100; ++step) {
            Timer& timer = timers[below(timers.size())];
            const std::uint64_t action = below(5);
            if (action < 2) {
                wheel.schedule(timer, model[&timer] = now + any_duration());
            } else if (action == 2) {
                timer.cancel();
                model.erase(&timer);
            } else {
                const Nanos check = wheel.next_check();
                now = action == 3 && check != kNever ? std::max(now, check) : now + any_duration();
                while (const Timer* expired = wheel.pop_expired(now)) {
                    RC_ASSERT(now >= check && now >= model.at(expired));
                    model.erase(expired);
                }
                for (const auto& [waiting, due] : model) {
                    RC_ASSERT(now < due + TimerWheel::kTick);
                    RC_ASSERT(wheel.next_check() > now);
                    RC_ASSERT(wheel.next_check() < due + TimerWheel::kTick);
                }
            }
        }
    });
}

}  // namespace
}  // namespace uct_ud
