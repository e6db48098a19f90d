// What the linker puts in place of the system's calls that tell the time, wait or draw lots.
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <chrono>
#include <cstdarg>

#include "sim/process/seam.h"
#include "sim/process/world.h"

namespace uct_ud::sim {

using SteadyTime = std::chrono::steady_clock::time_point;

// clang-format off
SEAM("sched_yield", yield, int, void);
SEAM("clock_gettime", clock_gettime, int, clockid_t, timespec*);
SEAM("_ZNSt6chrono3_V212steady_clock3nowEv", steady_now, SteadyTime, void);
SEAM("nanosleep", nanosleep, int, const timespec*, timespec*);
SEAM("poll", poll, int, pollfd*, nfds_t, int);
SEAM("ppoll", ppoll, int, pollfd*, nfds_t, const timespec*, const sigset_t*);
SEAM("epoll_wait", epoll_wait, int, int, epoll_event*, int, int);
SEAM("syscall", syscall, long, long, ...);
SEAM("timerfd_create", timerfd_create, int, int, int);
SEAM("timerfd_settime", timerfd_settime, int, int, int, const itimerspec*, itimerspec*);
SEAM("close", close, int, int);
SEAM("getentropy", getentropy, int, void*, std::size_t);
// clang-format on

namespace {

constexpr Nanos kBootTime = 1000 * kSecond;
/// Whoever reads steady_clock this often in one instant is spinning until it shows a later time.
constexpr unsigned kMostReadings = 1000;
constexpr Nanos kSpinStep = 10 * kMicrosecond;

/// The futexes that a simulated call waits on, until they are woken.
std::set<const std::uint32_t*> awaited_futexes;

Nanos uptime(World& world) { return kBootTime + world.network().now(); }

Nanos to_nanos(const timespec& time) {
    return time.tv_sec >= kNever / kSecond ? kNever : time.tv_sec * kSecond + time.tv_nsec;
}

Nanos from_milliseconds(int timeout) { return timeout < 0 ? kNever : timeout * kMillisecond; }

/// `look` is the call itself, with no timeout.
template <class Look>
int wait_for(World& world, Nanos limit, Look look) {
    int found = look();
    if (found == 0 && limit > 0) world.block([&] { return (found = look()) != 0; }, limit);
    return found;
}

long wait_on_futex(World& world, const std::uint32_t* word, std::uint32_t seen,
                   const timespec* timeout) {
    errno = EAGAIN;
    if (*word != seen) return -1;
    awaited_futexes.insert(word);
    world.block([word] { return !awaited_futexes.contains(word); },
                timeout != nullptr ? to_nanos(*timeout) : kNever);
    errno = ETIMEDOUT;
    return awaited_futexes.erase(word) > 0 ? -1 : 0;
}

}  // namespace

int simulated_clock_gettime(clockid_t clock, timespec* time) noexcept {
    World* world = World::current();
    if (world == nullptr || clock != CLOCK_MONOTONIC) return real_clock_gettime(clock, time);
    *time = {.tv_sec = uptime(*world) / kSecond, .tv_nsec = uptime(*world) % kSecond};
    return 0;
}

SteadyTime simulated_steady_now() noexcept {
    World* world = World::current();
    if (world == nullptr) return real_steady_now();
    if (world->count_clock_reading() > kMostReadings) world->compute(kSpinStep);
    return SteadyTime{std::chrono::nanoseconds{uptime(*world)}};
}

// On a busy machine a real one would cost a time slice.
int simulated_yield() noexcept { return World::current() != nullptr ? 0 : real_yield(); }

int simulated_nanosleep(const timespec* duration, timespec* left) noexcept {
    World* world = World::current();
    if (world == nullptr) return real_nanosleep(duration, left);
    world->compute(to_nanos(*duration));
    return 0;
}

int simulated_poll(pollfd* fds, nfds_t count, int timeout) noexcept {
    World* world = World::current();
    if (world == nullptr) return real_poll(fds, count, timeout);
    return wait_for(*world, from_milliseconds(timeout), [&] { return real_poll(fds, count, 0); });
}

int simulated_ppoll(pollfd* fds, nfds_t count, const timespec* timeout,
                    const sigset_t* signals) noexcept {
    World* world = World::current();
    if (world == nullptr) return real_ppoll(fds, count, timeout, signals);
    return wait_for(*world, timeout != nullptr ? to_nanos(*timeout) : kNever,
                    [&] { return real_poll(fds, count, 0); });
}

int simulated_epoll_wait(int set, epoll_event* events, int room, int timeout) noexcept {
    World* world = World::current();
    if (world == nullptr) return real_epoll_wait(set, events, room, timeout);
    return wait_for(*world, from_milliseconds(timeout),
                    [&] { return real_epoll_wait(set, events, room, 0); });
}

// It takes all the arguments that a system call can have, as the original does.
long simulated_syscall(long number, ...) noexcept {
    std::array<long, 6> given{};
    va_list list;
    va_start(list, number);
    for (long& argument : given) argument = va_arg(list, long);
    va_end(list);
    World* world = World::current();
    const auto* word = reinterpret_cast<const std::uint32_t*>(given[0]);
    const int operation =
        world != nullptr && number == SYS_futex ? static_cast<int>(given[1]) & FUTEX_CMD_MASK : -1;
    if (operation == FUTEX_WAKE) return static_cast<long>(awaited_futexes.erase(word));
    if (operation == FUTEX_WAIT) {
        return wait_on_futex(*world, word, static_cast<std::uint32_t>(given[2]),
                             reinterpret_cast<const timespec*>(given[3]));
    }
    return real_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

int simulated_timerfd_create(int clock, int flags) noexcept {
    World* world = World::current();
    return world != nullptr ? world->timers().create() : real_timerfd_create(clock, flags);
}

int simulated_timerfd_settime(int fd, int flags, const itimerspec* setting,
                              itimerspec* old) noexcept {
    World* world = World::current();
    if (world == nullptr || !world->timers().has(fd)) {
        return real_timerfd_settime(fd, flags, setting, old);
    }
    const Nanos value = to_nanos(setting->it_value);
    const Nanos origin = (flags & TFD_TIMER_ABSTIME) != 0 ? uptime(*world) : 0;
    world->timers().set(fd, value == 0 || value == kNever ? kNever : value - origin,
                        to_nanos(setting->it_interval));
    return 0;
}

int simulated_close(int fd) noexcept {
    if (World* world = World::current()) world->timers().on_close(fd);
    return real_close(fd);
}

int simulated_getentropy(void* buffer, std::size_t size) noexcept {
    World* world = World::current();
    if (world == nullptr) return real_getentropy(buffer, size);
    for (std::byte& byte : std::span{static_cast<std::byte*>(buffer), size}) {
        byte = static_cast<std::byte>(world->network().random().next());
    }
    return 0;
}

}  // namespace uct_ud::sim
