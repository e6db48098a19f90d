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

/// A lock that is biased to the caller, whose way in is a few plain loads and a store. The
/// background thread pays for both: it revokes the bias, and has the kernel order the caller's
/// accesses. The gate also knows what is on the caller's stack, and whether we are a forked child.
class CallGate {
    enum class Bias : std::uint8_t {
        kForked = 0,  ///< The kernel zeroes the page in a child.
        kCaller,
        kRevoked,
    };

    struct Door {
        std::atomic<std::uint8_t> state;  ///< Written by the caller alone.
        std::atomic<Bias> bias;
        CallGate* gate = nullptr;

        /// Returns whether the bias is the caller's.
        [[nodiscard]] bool mark_inside() noexcept {
            state.store(kInside, std::memory_order_relaxed);
            std::atomic_signal_fence(std::memory_order_seq_cst);  // try_borrow() makes it real
            return bias.load(std::memory_order_acquire) == Bias::kCaller;
        }
    };

  public:
    /// What a call found on entering, and restores on leaving.
    using State = std::uint8_t;
    static constexpr State kInside = 1;      ///< Library code runs, or a pack or log callback.
    static constexpr State kInCallback = 2;  ///< Any other callback is on the stack.

    /// With `shared`, several threads of the caller may call at once.
    Error open(bool shared, bool with_background) noexcept;

    /// The fast way in. Fails if `state` has any of `unwanted`, or if the call needs enter().
    [[nodiscard]] bool try_enter(State& state, State unwanted = 0) noexcept {
        Door& door = *fast_door_;
        state = door.state.load(std::memory_order_relaxed);
        if ((state & (kInside | unwanted)) != 0) [[unlikely]]
            return false;
        if (door.mark_inside()) [[likely]]
            return true;
        door.state.store(state, std::memory_order_release);
        return false;
    }
    void leave_fast(State state) noexcept { door_->state.store(state, std::memory_order_release); }

    /// The way in that always works, except in a forked child.
    [[nodiscard]] std::optional<State> enter() noexcept;
    /// With `check_next_calls`, try_enter() fails until a later leave() says otherwise.
    void leave(State state, bool check_next_calls) noexcept;

    /// The way out to user code, which may call back in.
    class Exit {
      public:
        explicit Exit(Door& door) noexcept : door_{door} {}
        template <class Callback>
        void call(Callback callback) const noexcept {
            assert(door_.state == kInside);
            door_.state.store(kInCallback, std::memory_order_release);
            callback();
            if (!door_.mark_inside()) [[unlikely]]
                reclaim(door_);
        }

      private:
        Door& door_;
    };
    [[nodiscard]] Exit exit() const noexcept { return Exit{*door_}; }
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
    [[nodiscard]] bool has(State bit) const noexcept {
        return (door_->state.load(std::memory_order_acquire) & bit) != 0;
    }
    [[gnu::cold]] static void reclaim(Door& door) noexcept;

    Door* door_ = nullptr;
    /// The same, or `shut_door_` while every call must go through enter().
    Door* fast_door_ = nullptr;
    Door shut_door_{kInside, Bias::kRevoked};
    bool shared_ = false;
    bool can_bias_ = true;
    bool wakes_background_ = false;
    std::recursive_mutex callers_;
    std::mutex borrowed_;
    FileDescriptor wake_;
    Mapping page_;
};

}  // namespace uct_ud
