// Who may touch an object that the caller's threads share with one background thread.
#pragma once

#include <sys/types.h>

#include <cassert>
#include <mutex>
#include <optional>

#include "common/bell.h"
#include "common/bias.h"
#include "common/mapping.h"

namespace uct_ud {

/// A lock that is biased to the caller. It also knows what is on the caller's stack, and whether we
/// are a forked child.
class CallGate {
    /// The kernel zeroes it in a child.
    struct Door : Bias {
        CallGate* gate = nullptr;
    };

  public:
    /// What a call found on entering, and restores on leaving.
    using State = Bias::Mark;
    static constexpr State kInside = 1;      ///< Library code runs, or a pack or log callback.
    static constexpr State kInCallback = 2;  ///< Any other callback is on the stack.

    /// With `shared`, several threads of the caller may call at once.
    Error open(bool shared, bool with_background) noexcept;

    /// The fast way in. Fails if `state` has any of `unwanted`, or if the call needs enter().
    [[nodiscard]] bool try_enter(State& state, State unwanted = 0) noexcept {
        Door& door = *fast_door_;
        state = door.own_mark();
        if ((state & (kInside | unwanted)) != 0) [[unlikely]]
            return false;
        if (door.try_mark(kInside)) [[likely]]
            return true;
        door.set_mark(state);
        return false;
    }
    void leave_fast(State state) noexcept { door_->set_mark(state); }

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
            assert(door_.own_mark() == kInside);
            door_.set_mark(kInCallback);
            callback();
            if (!door_.try_mark(kInside)) [[unlikely]]
                reclaim(door_);
        }

      private:
        Door& door_;
    };
    [[nodiscard]] Exit exit() const noexcept { return Exit{*door_}; }
    [[nodiscard]] bool in_callback() const noexcept { return (door_->mark() & kInCallback) != 0; }

    // For the background thread.

    /// Succeeds only while the caller runs no library code, and returns its state.
    [[nodiscard]] std::optional<State> try_borrow() noexcept;
    /// Whether the caller waits for give_back().
    [[nodiscard]] bool is_wanted() const noexcept { return (door_->mark() & kInside) != 0; }
    /// The caller's next call rings `bell`, if there is one.
    void give_back(Bell* bell) noexcept;
    /// Something that only reads the object.
    class Errand {
      public:
        virtual void run() noexcept = 0;

      protected:
        ~Errand() = default;
    };
    /// Runs `errand` now if the caller runs no library code, and else leaves it to the caller's
    /// next entry. So one who spins in the library is never waited for. It may not enter again.
    void run_soon(Errand& errand) noexcept;
    /// While the thread itself is the caller, its calls neither ring nor take the bias back.
    void set_standing_in(bool standing_in) noexcept;

  private:
    [[gnu::cold]] static void reclaim(Door& door) noexcept;

    Door* door_ = nullptr;
    /// `door_`, or `shut_door_` while every call must go through enter().
    Door* fast_door_ = nullptr;
    Door shut_door_;
    bool shared_ = false;
    bool standing_in_ = false;
    /// Set only where the kernel cannot wipe the door, so that every call has to ask who it is.
    std::optional<pid_t> process_;
    Bell* bell_ = nullptr;
    Errand* errand_ = nullptr;
    std::recursive_mutex callers_;
    std::mutex borrowed_;
    Mapping page_;
};

}  // namespace uct_ud
