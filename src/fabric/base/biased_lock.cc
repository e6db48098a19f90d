#include "fabric/base/biased_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace uct_ud::fabric {
namespace {

/// So many uses of the mutex cost about as much as ending a bias.
constexpr unsigned kStreakForBias = 256;

bool run_barrier_command(int command) noexcept {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

}  // namespace

BiasedLock::BiasedLock() noexcept
    : has_barrier_{run_barrier_command(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)} {}

void BiasedLock::lock_mutex() noexcept {
    if (!mutex_.try_lock()) {
        waiting_.fetch_add(1, std::memory_order_relaxed);
        mutex_.lock();
        waiting_.fetch_sub(1, std::memory_order_relaxed);
    }
    if (biased_.load(std::memory_order_relaxed)) {
        biased_.store(false, std::memory_order_relaxed);
        // Afterwards either the owner sees that store, or we see its flag.
        run_barrier_command(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        while (owner_is_inside_.load(std::memory_order_acquire)) std::this_thread::yield();
    }
    holds_mutex_ = true;
}

void BiasedLock::lock_as_guest() noexcept {
    lock_mutex();
    streak_ = 0;
}

[[gnu::noinline]] void BiasedLock::lock_and_count() noexcept {
    lock_mutex();
    const pthread_t taker = pthread_self();
    streak_ = taker == last_taker_ ? streak_ + 1 : 0;
    last_taker_ = taker;
    if (streak_ < kStreakForBias || !has_barrier_) return;
    // A second owner could lower the flag that the first has raised.
    const pthread_t owner = owner_.load(std::memory_order_relaxed);
    if (owner != pthread_t{} && owner != taker) return;
    owner_.store(taker, std::memory_order_relaxed);
    biased_.store(true, std::memory_order_relaxed);
}

}  // namespace uct_ud::fabric
