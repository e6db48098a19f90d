// A mutex for any number of threads, of which one takes it nearly every time.
#pragma once

#include <mutex>
#include <thread>

#include "common/bias.h"

namespace uct_ud {

/// The first thread to lock() it many times in a row is favoured for good, since a second could
/// clear the mark of the first. It loses the bias to any other thread, until its next such run.
class BiasedMutex {
  public:
    BiasedMutex() noexcept { bias_.enable(); }

    void lock() noexcept {
        if (!enter_as_favoured()) [[unlikely]]
            lock_slowly();
    }
    /// Never makes its caller the favoured thread.
    [[nodiscard]] bool try_lock() noexcept {
        if (bias_.mark() != 0 || !mutex_.try_lock()) return false;
        bias_.revoke();
        run_ = 0;
        if (bias_.mark() == 0) return holds_mutex_ = true;
        mutex_.unlock();
        return false;
    }
    void unlock() noexcept {
        if (!holds_mutex_) [[likely]]
            return bias_.set_mark(0);
        holds_mutex_ = false;
        mutex_.unlock();
    }

  private:
    /// So many uses of the mutex cost about as much as revoking the bias once.
    static constexpr unsigned kRunForBias = 256;

    /// One instruction, where pthread_self() is a call.
    [[nodiscard]] static const void* this_thread() noexcept { return __builtin_thread_pointer(); }

    [[nodiscard]] bool enter_as_favoured() noexcept {
        if (favoured_.load(std::memory_order_relaxed) != this_thread()) return false;
        if (bias_.try_mark(1)) return true;
        bias_.set_mark(0);
        return false;
    }

    [[gnu::noinline]] void lock_slowly() noexcept {
        mutex_.lock();
        bias_.revoke();
        while (bias_.mark() != 0) std::this_thread::yield();
        holds_mutex_ = true;
        const void* const self = this_thread();
        run_ = self == last_locker_ ? run_ + 1 : 0;
        last_locker_ = self;
        const void* const favoured = favoured_.load(std::memory_order_relaxed);
        if (run_ < kRunForBias || (favoured != nullptr && favoured != self)) return;
        favoured_.store(self, std::memory_order_relaxed);
        bias_.grant();
    }

    std::atomic<const void*> favoured_{};
    Bias bias_;
    bool holds_mutex_ = false;
    unsigned run_ = 0;
    const void* last_locker_{};
    std::mutex mutex_;
};

}  // namespace uct_ud
