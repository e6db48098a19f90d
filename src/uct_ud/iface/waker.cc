#include "uct_ud/iface/waker.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

namespace uct_ud {

Error Waker::open(std::span<const int> device_fds) noexcept {
    if (epoll_) return {};
    FileDescriptor epoll{epoll_create1(EPOLL_CLOEXEC)};
    FileDescriptor timer{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    const auto watch = [&epoll](int fd) {
        epoll_event event{.events = EPOLLIN, .data = {}};
        return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0;
    };
    if (!epoll || !timer || !watch(timer.get()) || !std::ranges::all_of(device_fds, watch)) {
        return Error{Status::kLimitReached,
                     "cannot create the event descriptor (%m): close some files or raise "
                     "`ulimit -n`"};
    }
    epoll_ = std::move(epoll);
    timer_ = std::move(timer);
    return {};
}

void Waker::wake_after(Nanos delay) noexcept {
    itimerspec setting{};  // zero stops the timer; any setting also forgets past expiries
    if (delay != kNever) {
        delay = std::max<Nanos>(delay, 1);
        setting.it_value = {.tv_sec = delay / kSecond, .tv_nsec = delay % kSecond};
    }
    timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

}  // namespace uct_ud
