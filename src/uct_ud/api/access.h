// What every public call does on its way in and out.
#pragma once

#include "uct_ud/core/progress.h"
#include "uct_ud/core/shutdown.h"
#include "uct_ud/core/sleep.h"

namespace uct_ud {

/// Takes the lock if the interface has one, and refuses calls from a forked child or from a pack
/// callback. On the way out it wakes a sleeper if need be, and ends a close that a callback began.
class Access {
  public:
    explicit Access(Engine& engine) noexcept : engine_{engine}, entry_{*engine.entry} {
        if (entry_ == Entry::kLocked) engine.mutex.lock();
        engine.quiet_until = 0;
    }
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;

    ~Access() {
        if (entry_ == Entry::kForked) return;
        if (engine_.armed && !engine_.in_callbacks) [[unlikely]]
            wake_sleeper(engine_, false);
        const bool finish = engine_.closing && !engine_.shutting_down && !engine_.in_callbacks;
        if (entry_ == Entry::kLocked) engine_.mutex.unlock();
        if (finish) [[unlikely]]
            static_cast<void>(finish_shutdown(engine_));
    }

    /// Whether the call may change the interface.
    explicit operator bool() const noexcept { return entry_ != Entry::kForked && !engine_.packing; }

    [[nodiscard]] static Error refusal() noexcept {
        return Error{Status::kInvalidState,
                     "the interface cannot be used from a pack callback or a forked child: call "
                     "it afterwards, or open another in the child"};
    }

  private:
    Engine& engine_;
    Entry entry_;
};

/// Runs `call` if it is allowed.
template <class Call>
auto with_access(Engine& engine, Call call) noexcept -> decltype(call()) {
    const Access access{engine};
    if (access) [[likely]]
        return call();
    if constexpr (std::is_same_v<decltype(call()), Status>) {
        return Status::kInvalidState;
    } else {
        return Access::refusal();
    }
}

}  // namespace uct_ud
