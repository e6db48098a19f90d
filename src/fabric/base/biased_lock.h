// A mutex that costs its one regular user no atomic operation.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace uct_ud::fabric {

/// The first thread to take it many times in a row becomes its owner for good. While the lock is
/// biased, the owner only raises a flag. Anyone else ends the bias with a barrier on every CPU,
/// and all use the mutex until the owner has again taken it many times in a row.
class BiasedLock {
  public:
    BiasedLock() noexcept;

    void lock() noexcept {
        if (owner_.load(std::memory_order_relaxed) == pthread_self()) [[likely]] {
            owner_is_inside_.store(true, std::memory_order_relaxed);
            std::atomic_signal_fence(std::memory_order_seq_cst);
            if (biased_.load(std::memory_order_relaxed)) [[likely]]
                return;
            owner_is_inside_.store(false, std::memory_order_release);
        }
        lock_and_count();
    }
    /// For a thread that should never become the owner.
    void lock_as_guest() noexcept;

    void unlock() noexcept {
        if (holds_mutex_) [[unlikely]] {
            holds_mutex_ = false;
            mutex_.unlock();
        } else {
            owner_is_inside_.store(false, std::memory_order_release);
        }
    }

    /// Whether a thread waits for it. Only a holder of the mutex, such as a guest, can tell.
    [[nodiscard]] bool is_wanted() const noexcept {
        return waiting_.load(std::memory_order_relaxed) != 0;
    }

  private:
    void lock_and_count() noexcept;
    void lock_mutex() noexcept;

    std::atomic<pthread_t> owner_{};
    std::atomic<bool> owner_is_inside_{false};
    std::atomic<bool> biased_{false};
    bool holds_mutex_ = false;
    bool has_barrier_;
    std::atomic<unsigned> waiting_{0};
    pthread_t last_taker_{};
    unsigned streak_ = 0;
    std::mutex mutex_;
};

}  // namespace uct_ud::fabric
