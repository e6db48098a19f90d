#include "uct_ud/iface/waker.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace uct_ud {

Error Waker::open(std::span<const int> device_fds) noexcept {
    if (epoll_) return {};
    FileDescriptor epoll{epoll_create1(EPOLL_CLOEXEC)};
    FileDescriptor timer{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    const auto add = [&epoll](int fd) {
        epoll_event event{};
        return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0;
    };
    if (!epoll || !timer || !add(timer.get()) || !std::ranges::all_of(device_fds, add)) {
        return Error{Status::kLimitReached,
                     "cannot create the event descriptor (%m): close some files or raise "
                     "`ulimit -n`"};
    }
    epoll_ = std::move(epoll);
    timer_ = std::move(timer);
    watch(timer_.get());
    unwatched_ = device_fds;
    return {};
}

void Waker::watch(int fd) noexcept {
    epoll_event event{.events = EPOLLIN, .data = {}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void Waker::wake_after(Nanos delay) noexcept {
    for (const int fd : std::exchange(unwatched_, {})) watch(fd);
    itimerspec setting{};  // zero stops the timer; any setting also forgets past expiries
    if (delay != kNever) {
        delay = std::max<Nanos>(delay, 1);
        setting.it_value = {.tv_sec = delay / kSecond, .tv_nsec = delay % kSecond};
    }
    timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

}  // namespace uct_ud
