// Who may touch an object that the caller's threads share with one background thread.
#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>
#include <mutex>
#include <optional>

#include "common/file_descriptor.h"
#include "common/mapping.h"

namespace uct_ud {

/// A lock that is biased to the caller, whose way in is two plain loads and a store. The
/// background thread pays for both: it revokes the bias, and has the kernel order the caller's
/// accesses. The gate also knows what is on the caller's stack, and whether we are a forked child.
class CallGate {
  public:
    /// What a call found on entering, and restores on leaving.
    using State = std::uint8_t;
    static constexpr State kInside = 1;      ///< Library code runs, or a pack or log callback.
    static constexpr State kInCallback = 2;  ///< Any other callback is on the stack.

    /// With `shared`, several threads of the caller may call at once.
    Error open(bool shared, bool with_background) noexcept;

    /// The fast way in. Fails if `state` has any of `unwanted`, or if the call needs enter().
    [[nodiscard]] bool try_enter(State& state, State unwanted = 0) noexcept {
        state = state_.load(std::memory_order_relaxed);
        if ((state & (kInside | kChecked | unwanted)) != 0) [[unlikely]]
            return false;
        if (mark_inside(state)) [[likely]]
            return true;
        leave_fast(state);
        return false;
    }
    void leave_fast(State state) noexcept { state_.store(state, std::memory_order_release); }

    /// The way in that always works, except in a forked child.
    [[nodiscard]] std::optional<State> enter() noexcept;
    /// With `check_next_calls`, try_enter() fails until a later leave() says otherwise.
    void leave(State state, bool check_next_calls) noexcept;

    /// Runs user code, which may call back in.
    template <class Callback>
    void call_out(Callback callback) noexcept {
        const State state = state_.load(std::memory_order_relaxed);
        assert((state & kInside) != 0);
        state_.store((state & kChecked) | kInCallback, std::memory_order_release);
        callback();
        if (!mark_inside(state)) [[unlikely]]
            reclaim();
    }
    [[nodiscard]] bool in_callback() const noexcept { return has(kInCallback); }

    /// For the background thread. Succeeds only while the caller runs no library code.
    [[nodiscard]] bool try_borrow() noexcept;
    /// Whether the caller waits for give_back().
    [[nodiscard]] bool is_wanted() const noexcept { return has(kInside); }
    /// With `wake_at_next_call`, the caller's next call makes wake_fd() readable.
    void give_back(bool wake_at_next_call) noexcept;
    [[nodiscard]] int wake_fd() const noexcept { return wake_.get(); }
    void wake_background() const noexcept;

  private:
    static constexpr State kChecked = 4;

    enum class Bias : std::uint8_t {
        kForked = 0,  ///< The kernel zeroes the page in a child.
        kCaller,
        kRevoked,
    };

    [[nodiscard]] bool has(State bit) const noexcept {
        return (state_.load(std::memory_order_acquire) & bit) != 0;
    }
    /// Returns whether the bias is the caller's.
    [[nodiscard]] bool mark_inside(State state) noexcept {
        state_.store(state | kInside, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // try_borrow() makes it a real one
        return bias_->load(std::memory_order_acquire) == Bias::kCaller;
    }
    [[gnu::cold]] void reclaim() noexcept;

    std::atomic<State> state_ = 0;  ///< Written by the caller alone.
    std::atomic<Bias>* bias_ = nullptr;
    bool shared_ = false;
    bool can_bias_ = true;
    bool wakes_background_ = false;
    std::recursive_mutex callers_;
    std::mutex borrowed_;
    FileDescriptor wake_;
    Mapping page_;
};

}  // namespace uct_ud
