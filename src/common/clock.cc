#include "common/clock.h"

#include <chrono>
#include <ctime>
#include <thread>

namespace uct_ud {

std::uint64_t SystemClock::read() noexcept {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<std::uint64_t>(time.tv_sec * kSecond + time.tv_nsec);
}

void SystemClock::sleep(Nanos duration) noexcept {
    std::this_thread::sleep_for(std::chrono::nanoseconds{duration});
}

}  // namespace uct_ud
