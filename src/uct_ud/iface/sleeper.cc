#include "uct_ud/iface/sleeper.h"

namespace uct_ud {

Result<int> Sleeper::event_fd() noexcept {
    if (const Error error = waker_.open(port_.datapath().event_fds())) return error;
    return waker_.fd();
}

Nanos Sleeper::prepare_sleep(Nanos due) noexcept {
    const Nanos now = port_.time().read();
    if (due <= now) return 0;
    const Nanos limit = port_.datapath().arm(port_.tx().ledger().expects_completion());
    if (limit == 0) port_.maintain_soon();
    scheduler_.look_again();
    return std::min(limit, due == kNever ? kNever : due - now);
}

Status Sleeper::arm() noexcept {
    if (!event_fd()) return Status::kLimitReached;
    loop_.send_owed_acks();
    const Nanos due = loop_.next_work_time();
    const Nanos duration = prepare_sleep(due);
    if (duration == 0) {
        wake();  // the event that an earlier call asked for may have been cleared
        return Status::kBusy;
    }
    waker_.wake_after(duration);
    armed_ = true;
    armed_until_ = due;
    hears_of_sends_ = port_.tx().ledger().expects_completion();
    wakes_at_ = duration == kNever ? kNever : port_.time().last() + duration;
    return Status::kOk;
}

void Sleeper::wake() noexcept {
    if (!std::exchange(armed_, false)) return;
    wakes_at_ = 0;
    waker_.wake_after(0);
}

void Sleeper::wake_if_needed(bool did_work) noexcept {
    if (armed_ && (did_work || loop_.next_work_time() < armed_until_ ||
                   (port_.tx().ledger().expects_completion() && !hears_of_sends_))) {
        wake();
    }
}

}  // namespace uct_ud
