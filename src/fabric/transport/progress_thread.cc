#include "fabric/transport/progress_thread.h"

#include <poll.h>
#include <pthread.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "fabric/base/log.h"

namespace uct_ud::fabric {
namespace {

constexpr std::chrono::nanoseconds kNap = std::chrono::milliseconds{4};
/// Long enough for a thread that waits for the lock to wake and take it.
constexpr std::chrono::nanoseconds kStepAside = std::chrono::microseconds{100};

}  // namespace

ProgressThread::ProgressThread(Iface& iface, const Directory& directory, BiasedLock& lock,
                               Work& work, const Config& config) noexcept
    : iface_{iface},
      directory_{directory},
      lock_{lock},
      work_{work},
      nap_{std::min(kNap, config.peer_timeout / 8)} {}

int ProgressThread::take_over() noexcept {
    polled_ = false;
    if (!thread_.joinable()) return start();
    alarm_.raise();
    return 0;
}

int ProgressThread::start() noexcept {
    const Result<int> interface_fd = iface_.event_fd();
    if (!interface_fd) return refuse(interface_fd.error());
    if (const int error = alarm_.open()) return error;
    int result = 0;
    // The thread inherits the mask, and so leaves every signal to the application.
    sigset_t blocked;
    sigset_t mask;
    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, &mask);
    try {
        thread_ = std::thread{[this, fd = *interface_fd] { run(fd); }};
    } catch (const std::bad_alloc&) {
        result = -FI_ENOMEM;
    } catch (const std::system_error& failure) {
        result =
            refuse({Status::kLimitReached,
                    "cannot start an endpoint's thread (%s): raise `ulimit -u`", failure.what()});
    }
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    return result;
}

void ProgressThread::stop() noexcept {
    if (!thread_.joinable()) return;
    stopping_ = true;
    alarm_.raise();
    thread_.join();
}

void ProgressThread::run(int interface_fd) noexcept {
    pthread_setname_np(pthread_self(), "uctud-fi");
    std::array<pollfd, 3> fds{
        {{alarm_.get(), POLLIN, 0}, {directory_.fd(), POLLIN, 0}, {interface_fd, POLLIN, 0}}};
    while (!stopping_) {
        const Duration rest = polled_.exchange(false) ? nap_ : take_turn();
        const timespec timeout{0, rest.count()};
        const bool sleeps = rest == kUntilWork;
        if (ppoll(fds.data(), sleeps ? 3 : 2, sleeps ? nullptr : &timeout, nullptr) <= 0) continue;
        if (fds[0].revents != 0) alarm_.lower();
        if (fds[1].revents != 0) directory_.serve();
    }
}

ProgressThread::Duration ProgressThread::take_turn() noexcept {
    lock_.lock_as_guest();
    const std::lock_guard held{lock_, std::adopt_lock};
    do {
        if (work_.step_in_background()) continue;
        const Status status = iface_.arm();
        if (status != Status::kBusy) return status == Status::kOk ? kUntilWork : nap_;
    } while (!lock_.is_wanted() && !stopping_);
    return kStepAside;
}

}  // namespace uct_ud::fabric
