#include "sim/process/timers.h"

#include <sys/eventfd.h>

#include <utility>

namespace uct_ud::sim {

int Timers::create() {
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd >= 0) timers_[fd] = {};
    return fd;
}

void Timers::set(int fd, Nanos delay, Nanos interval) {
    Timer& timer = timers_.at(fd);
    eventfd_t expiries = 0;
    if (std::exchange(timer.has_expired, false)) eventfd_read(fd, &expiries);
    // The library's "at once" is the shortest delay that a timerfd takes.
    timer.due = delay == kNever ? kNever : network_.now() + (delay > 1 ? delay : 0);
    timer.interval = interval;
    update(fd, timer);
}

void Timers::update(int fd, Timer& timer) {
    const Nanos now = network_.now();
    if (timer.due <= now) {
        eventfd_write(fd, 1);
        timer.has_expired = true;
        timer.due = timer.interval > 0 ? now + timer.interval : kNever;
    }
    if (timer.alarm <= now) timer.alarm = kNever;
    if (timer.due >= timer.alarm) return;
    timer.alarm = timer.due;
    network_.after(timer.due - now, [this, fd] {
        if (const auto found = timers_.find(fd); found != timers_.end()) update(fd, found->second);
    });
}

}  // namespace uct_ud::sim
