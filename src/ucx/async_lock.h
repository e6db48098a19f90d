// The lock that UCX's async thread holds while it runs a worker's handlers.
#pragma once

#include <ucs/type/spinlock.h>

#include <atomic>
#include <cstring>

#include "ucx/abi_check.h"
#include "ucx/private_abi.h"

namespace uct_ud::ucx {

/// Recursive. Every call takes it, since that thread may call any interface of the worker, and the
/// library's thread takes it to stand in for the application. A lock
/// of our own would deadlock, as UCP takes this one both before its calls and in its callbacks.
class AsyncLock {
  public:
    /// For the fast paths, where the compiler does not always inline a std::lock_guard.
    class Guard {
      public:
        [[gnu::always_inline]] explicit Guard(AsyncLock& lock) noexcept : lock_{lock} {
            lock.lock();
        }
        [[gnu::always_inline]] ~Guard() { lock_.unlock(); }
        Guard(const Guard&) = delete;
        Guard& operator=(const Guard&) = delete;

      private:
        AsyncLock& lock_;
    };

    explicit AsyncLock(uct_worker_h worker) noexcept
        : context_{reinterpret_cast<abi::Worker*>(worker)->async} {
        if (context_ == nullptr) return;
        const std::size_t size = *async_lock_size();
        std::memcpy(&mode_, reinterpret_cast<const char*>(context_) + size, sizeof mode_);
        mutex_has_owner_ = size == sizeof(abi::AsyncMutex);
    }

    [[nodiscard]] bool has_thread() const noexcept {
        return mode_ == UCS_ASYNC_MODE_THREAD_SPINLOCK || mode_ == UCS_ASYNC_MODE_THREAD_MUTEX;
    }

    [[gnu::always_inline]] void lock() noexcept {
        if (mode_ == UCS_ASYNC_MODE_THREAD_SPINLOCK) [[likely]] {
            const pthread_t self = pthread_self();
            if (spin_owner().load(std::memory_order_relaxed) != self) {
                ucs_spin_lock(&spinlock()->super);
                spin_owner().store(self, std::memory_order_relaxed);
            }
            ++spinlock()->count;
        } else if (mode_ == UCS_ASYNC_MODE_THREAD_MUTEX) {
            pthread_mutex_lock(&mutex()->mutex);
            if (mutex_has_owner_ && mutex()->count++ == 0) mutex()->owner = pthread_self();
        }
    }

    /// Requires has_thread(). Fails also if this thread holds a spinlock already.
    [[nodiscard]] bool try_lock() noexcept {
        if (mode_ == UCS_ASYNC_MODE_THREAD_SPINLOCK) {
            if (pthread_spin_trylock(&spinlock()->super.lock) != 0) return false;
            spin_owner().store(pthread_self(), std::memory_order_relaxed);
            ++spinlock()->count;
        } else {
            if (pthread_mutex_trylock(&mutex()->mutex) != 0) return false;
            if (mutex_has_owner_ && mutex()->count++ == 0) mutex()->owner = pthread_self();
        }
        return true;
    }

    /// lock(), unless another thread holds it.
    [[nodiscard]] bool try_relock() noexcept {
        const bool is_ours = mode_ == UCS_ASYNC_MODE_THREAD_SPINLOCK &&
                             spin_owner().load(std::memory_order_relaxed) == pthread_self();
        return is_ours || !has_thread() ? (lock(), true) : try_lock();
    }

    [[gnu::always_inline]] void unlock() noexcept {
        if (mode_ == UCS_ASYNC_MODE_THREAD_SPINLOCK) [[likely]] {
            if (--spinlock()->count > 0) return;
            spin_owner().store(UCS_ASYNC_PTHREAD_ID_NULL, std::memory_order_relaxed);
            ucs_spin_unlock(&spinlock()->super);
        } else if (mode_ == UCS_ASYNC_MODE_THREAD_MUTEX) {
            if (mutex_has_owner_ && --mutex()->count == 0) {
                mutex()->owner = UCS_ASYNC_PTHREAD_ID_NULL;
            }
            pthread_mutex_unlock(&mutex()->mutex);
        }
    }

  private:
    [[nodiscard]] ucs_recursive_spinlock_t* spinlock() const noexcept {
        return reinterpret_cast<ucs_recursive_spinlock_t*>(context_);
    }
    /// UCX's inline functions read this without the lock and not atomically, which is a data race.
    [[nodiscard]] std::atomic_ref<pthread_t> spin_owner() const noexcept {
        return std::atomic_ref{spinlock()->owner};
    }
    [[nodiscard]] abi::AsyncMutex* mutex() const noexcept {
        return reinterpret_cast<abi::AsyncMutex*>(context_);
    }

    ucs_async_context_t* context_;
    ucs_async_mode_t mode_ = UCS_ASYNC_MODE_POLL;
    bool mutex_has_owner_ = false;
};

}  // namespace uct_ud::ucx
