// What completion queues, counters and event queues share: driving endpoints, and sleeping.
#pragma once

#include <rdma/fi_eq.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "common/file_descriptor.h"
#include "fabric/base/object.h"

namespace uct_ud::fabric {

/// An endpoint, as the objects that are bound to it see it. Both calls need the lock.
class Driver {
  public:
    /// Returns whether anything happened.
    virtual bool progress() noexcept = 0;
    /// The caller is about to sleep, so the domain's thread must go on for it. Returns 0 or a
    /// negative FI_E* number.
    virtual int take_over() noexcept = 0;

  protected:
    ~Driver() = default;
};

class Waitable {
  public:
    [[nodiscard]] static bool supports(fi_wait_obj kind) noexcept {
        return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
               kind == FI_WAIT_YIELD;
    }

    /// Answers FI_GETWAIT and FI_GETWAITOBJ.
    int control(int command, void* argument) noexcept;
    /// 0 if the descriptor will become readable with the next news, or -FI_EAGAIN if there is some.
    int try_wait() noexcept;

    virtual void lock() noexcept = 0;
    virtual void unlock() noexcept = 0;

    // The rest needs the lock.

    /// Drives the endpoints, and returns whether there is something to read.
    [[nodiscard]] bool poll() noexcept;
    /// May throw std::bad_alloc.
    void attach(Driver& driver);
    void detach(Driver& driver) noexcept { std::erase(drivers_, &driver); }
    /// Wakes whoever sleeps on it, also without news.
    void notify() noexcept {
        if (sleepers_ != 0 || descriptor_) [[unlikely]]
            wake();
    }
    /// The object cannot close while a poll set or a region has pinned it.
    void pin() noexcept { ++pins_; }
    void unpin() noexcept { --pins_; }

  protected:
    explicit Waitable(fi_wait_obj kind) noexcept : kind_{kind} {}
    ~Waitable() = default;

    [[nodiscard]] virtual bool has_news() const noexcept = 0;
    [[nodiscard]] bool can_wait() const noexcept { return kind_ != FI_WAIT_NONE; }
    /// Takes the lock. False if the object is in use; otherwise it must be freed.
    [[nodiscard]] bool retire() noexcept;

    /// Returns whether anything happened.
    bool drive() noexcept {
        bool busy = false;
        for (Driver* driver : drivers_) busy |= driver->progress();
        return busy;
    }
    /// Call when the last news has been read.
    void on_drained() noexcept {
        if (raised_) [[unlikely]]
            lower();
    }

    /// Returns 0 once `done()` holds, -FI_ETIMEDOUT, or -FI_EINTR if `heeds_signals` and a
    /// signal's handler has run. A negative timeout is none.
    template <class Done>
    int wait(int timeout_ms, bool heeds_signals, Done done) noexcept {
        const Clock::time_point start = Clock::now();
        const Clock::time_point deadline = timeout_ms < 0
                                               ? Clock::time_point::max()
                                               : start + std::chrono::milliseconds{timeout_ms};
        while (!done()) {
            drive();
            if (done()) break;
            const Clock::time_point now = Clock::now();
            if (now >= deadline) return -FI_ETIMEDOUT;
            if (now - start < kSpin) {
                unlock();
                std::this_thread::yield();
                lock();
            } else if (const int error = sleep_for(deadline - now)) {
                if (error != -FI_EINTR || heeds_signals) return error;
            }
        }
        return 0;
    }

  private:
    using Clock = std::chrono::steady_clock;
    /// About what it costs to sleep and be woken by the domain's thread.
    static constexpr std::chrono::microseconds kSpin{100};

    int sleep_for(Clock::duration limit) noexcept;
    int hand_over() noexcept;
    void wake() noexcept;
    void lower() noexcept;

    std::vector<Driver*> drivers_;
    unsigned sleepers_ = 0;
    unsigned pins_ = 0;
    FileDescriptor descriptor_;  ///< An eventfd, once it has been asked for.
    bool raised_ = false;
    fi_wait_obj kind_;
    std::atomic<std::uint32_t> wake_ups_{0};  ///< The futex of the sleepers.
};

}  // namespace uct_ud::fabric
