// What completion queues, counters and event queues share: driving endpoints, and sleeping.
#pragma once

#include <chrono>
#include <condition_variable>
#include <thread>
#include <vector>

#include "fabric/base/biased_lock.h"
#include "fabric/base/descriptor.h"
#include "fabric/base/object.h"

namespace uct_ud::fabric {

/// A lock, and how many sleep, or may sleep unseen, until something under it changes.
struct Monitor : BiasedLock {
    unsigned waiters = 0;
};

/// An endpoint, as the objects that are bound to it see it. Both calls need the lock.
class Driver {
  public:
    /// Returns whether anything happened.
    virtual bool progress() noexcept = 0;
    /// The caller is about to sleep, so the endpoint's thread must go on for it. Returns 0 or a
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

    // The rest needs the lock.

    /// Drives the endpoints, and returns whether there is something to read.
    [[nodiscard]] bool poll() noexcept;
    /// May throw std::bad_alloc.
    void attach(Driver& driver);
    void detach(Driver& driver) noexcept { std::erase(drivers_, &driver); }
    /// The object cannot close while a poll set or a region has pinned it.
    void pin() noexcept { ++pins_; }
    void unpin() noexcept { --pins_; }

  protected:
    Waitable(Monitor& monitor, fi_wait_obj kind) noexcept : monitor_{monitor}, kind_{kind} {}
    ~Waitable() = default;

    [[nodiscard]] virtual bool has_news() const noexcept = 0;
    [[nodiscard]] Monitor& monitor() const noexcept { return monitor_; }
    [[nodiscard]] bool can_wait() const noexcept { return kind_ != FI_WAIT_NONE; }
    /// Takes the lock. False if the object is in use; otherwise it must be freed.
    [[nodiscard]] bool retire() noexcept;

    /// Returns whether anything happened.
    bool drive() noexcept {
        bool busy = false;
        for (Driver* driver : drivers_) busy |= driver->progress();
        return busy;
    }
    /// Call when there is news, and when the last has been read.
    void notify() noexcept {
        if (sleepers_ != 0 || descriptor_.is_open()) [[unlikely]]
            wake();
    }
    void on_drained() noexcept {
        if (raised_) [[unlikely]]
            lower();
    }

    /// Returns 0 once `done()` holds, or -FI_ETIMEDOUT. A negative timeout is none.
    template <class Done>
    int wait(int timeout_ms, Done done) noexcept {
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
                monitor_.unlock();
                std::this_thread::yield();
                monitor_.lock();
            } else if (const int error = sleep_until(deadline)) {
                return error;
            }
        }
        return 0;
    }

  private:
    using Clock = std::chrono::steady_clock;
    /// About what it costs to sleep and be woken by the endpoint's thread.
    static constexpr std::chrono::microseconds kSpin{100};

    int sleep_until(Clock::time_point deadline) noexcept;
    int hand_over() noexcept;
    void wake() noexcept;
    void lower() noexcept;

    Monitor& monitor_;
    std::vector<Driver*> drivers_;
    unsigned sleepers_ = 0;
    unsigned pins_ = 0;
    EventFd descriptor_;
    bool raised_ = false;
    fi_wait_obj kind_;
    std::condition_variable_any changed_;
};

}  // namespace uct_ud::fabric
