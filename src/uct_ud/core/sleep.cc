#include "uct_ud/core/sleep.h"

#include <algorithm>

#include "uct_ud/core/progress.h"

namespace uct_ud {

Status arm(Engine& engine) noexcept {
    if (engine.closing || engine.waker.open(engine.datapath->event_fds())) {
        return engine.closing ? Status::kInvalidState : Status::kLimitReached;
    }
    engine.tx.flush();
    const Nanos now = engine.time.read();
    const Nanos due = next_work_time(engine);
    if (engine.in_callbacks || due <= now) return Status::kBusy;
    const Nanos limit = engine.datapath->arm(engine.tx.ledger().expects_completion());
    if (limit == 0) {
        engine.maintenance_due = engine.quiet_until = 0;
        return Status::kBusy;
    }
    engine.waker.wake_after(std::min(limit, due == kNever ? kNever : due - now));
    engine.armed = true;
    engine.armed_until = due;
    engine.tx.forbid_quick();  // a send must look whether the sleeper has to set a timer
    return Status::kOk;
}

void wake_sleeper(Engine& engine, bool did_work) noexcept {
    if (did_work || next_work_time(engine) < engine.armed_until ||
        engine.tx.ledger().expects_completion()) {
        engine.armed = false;
        engine.waker.wake_after(0);
    }
}

}  // namespace uct_ud
