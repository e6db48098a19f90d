#include "uct_ud/core/background.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "uct_ud/core/progress.h"

namespace uct_ud {
namespace {

constexpr Nanos kNapAfterWork = 50 * kMicrosecond;
constexpr Nanos kBusyNap = 4 * kMillisecond;
constexpr Nanos kIdleNap = 32 * kMillisecond;
constexpr int kMostStepsPerTurn = 64;

// Returns how long to nap, given the last nap.
Nanos take_turn(Engine& engine, Nanos nap) noexcept {
    const std::unique_lock lock{engine.mutex, std::try_to_lock};
    if (!lock || std::exchange(engine.user_has_progressed, false)) return kBusyNap;
    int steps = 0;
    while (steps < kMostStepsPerTurn && progress_in_background(engine) > 0) ++steps;
    if (steps > 0) return kNapAfterWork;
    return std::min(2 * nap, engine.active.empty() ? kIdleNap : kBusyNap);
}

}  // namespace

Error Background::start(Engine& engine) noexcept {
    // The thread inherits this mask, so that it never takes a signal meant for the application.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    Error error;
    try {
        thread_ = std::thread{[this, &engine] { run(engine); }};
    } catch (const std::exception& failure) {
        error = Error{Status::kLimitReached,
                      "cannot start the progress thread (%s): raise `ulimit -u`, or turn "
                      "background_progress off",
                      failure.what()};
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error;
}

void Background::stop() noexcept {
    if (!thread_.joinable()) return;
    {
        const std::lock_guard lock{mutex_};
        stopping_ = true;
    }
    stop_requested_.notify_one();
    thread_.join();
}

void Background::run(Engine& engine) noexcept {
    const Nanos longest = engine.peer_timeout() / 8;
    Nanos nap = kBusyNap;
    std::unique_lock lock{mutex_};
    while (!stop_requested_.wait_for(lock, std::chrono::nanoseconds{std::min(nap, longest)},
                                     [this] { return stopping_; })) {
        lock.unlock();
        nap = take_turn(engine, nap);
        lock.lock();
    }
}

}  // namespace uct_ud
