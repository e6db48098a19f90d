// What every public call does on its way in and out.
#pragma once

#include "uct_ud/iface/engine.h"

namespace uct_ud {

/// A query passes the gate too, which is not const.
inline Engine& engine_of(const Iface& iface) noexcept {
    return static_cast<Engine&>(const_cast<Iface&>(iface));
}

/// Holds the gate for the life of a scope. On the way out it wakes a sleeper if need be, and ends
/// a close that a callback began.
class Call {
  public:
    explicit Call(Engine& engine) noexcept : engine_{engine}, state_{engine.gate().enter()} {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
        if (state_) static_cast<void>(leave());
    }

    [[nodiscard]] bool is_in_forked_child() const noexcept { return !state_; }
    /// Whether no other call of this interface is on the stack.
    [[nodiscard]] bool is_outermost() const noexcept {
        return state_ && (*state_ & (CallGate::kInside | CallGate::kInCallback)) == 0;
    }
    /// Whether the call may change the interface: not from a forked child or a pack callback.
    [[nodiscard]] bool begin_change() noexcept {
        if (!state_ || (*state_ & CallGate::kInside) != 0) return false;
        engine_.scheduler().look_again();
        return true;
    }

    /// Leaves before the end of the scope. Returns how the close ended, if this call ended one.
    [[gnu::noinline]] Status leave() noexcept {
        const bool outermost = is_outermost();
        const bool closes = outermost && engine_.is_close_due();
        const Status status = closes ? engine_.finish_close() : Status::kInProgress;
        if (outermost) engine_.sleeper().wake_if_needed(false);
        engine_.gate().leave(*std::exchange(state_, std::nullopt), engine_.sleeper().is_armed());
        if (closes) delete &engine_;
        return status;
    }

  private:
    Engine& engine_;
    std::optional<CallGate::State> state_;
};

/// Runs `change` if that is allowed.
template <class Change>
auto change_with(Engine& engine, Change change) noexcept -> decltype(change()) {
    Call call{engine};
    if (call.begin_change()) [[likely]]
        return change();
    if constexpr (std::is_same_v<decltype(change()), Status>) {
        return Status::kInvalidState;
    } else {
        return Error{Status::kInvalidState,
                     "the interface cannot be used from a pack callback or a forked child: call "
                     "it afterwards, or open another in the child"};
    }
}

}  // namespace uct_ud
