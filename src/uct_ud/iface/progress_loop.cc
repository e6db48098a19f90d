#include "uct_ud/iface/progress_loop.h"

namespace uct_ud {
namespace {

// A flow whose timer expires has left the cache. The misses of all that expire together overlap.
void prefetch_flow(Task& task) noexcept { static_cast<Flow&>(task).prefetch(); }

}  // namespace

bool ProgressLoop::waits_for_returns() const noexcept {
    return scheduler_.has_blocked() || scheduler_.has_turns() || operations_.has_draining() ||
           flushes_.is_waiting() || port_.routes().has_retired() || port_.resets().has_waiting() ||
           port_.remotes().has_waiting();
}

Nanos ProgressLoop::next_background_time() const noexcept {
    if (scheduler_.is_urgent() || scheduler_.has_awake() || endpoints_.handshakes().can_start() ||
        (scheduler_.has_unblocked() && port_.tx().has_control_room()) ||
        (waits_for_returns() && seen_returns_ != port_.returns())) {
        return 0;
    }
    return std::min({scheduler_.next_timer(), port_.tail_due(), keepalive_.due(), dialer_.due(),
                     port_.resets().due(), port_.remotes().due()});
}

Nanos ProgressLoop::next_work_time() const noexcept {
    return has_callbacks() || has_unseen_work_ ? 0 : next_background_time();
}

unsigned ProgressLoop::run_callbacks() noexcept {
    const BatchScope replies{port_.tx(), operations_.has_several_done()};
    const unsigned count = operations_.dispatch();
    return count + notifier_.dispatch_notices(std::exchange(polled_, 0));
}

inline void ProgressLoop::maintain(Nanos now) noexcept {
    if (!port_.maintain(now)) return;
    endpoints_.table().for_each(
        [this](Connection& connection) { endpoints_.end(connection, Cause::kDeviceDead); });
}

// It is maintenance that finds a stalled device, and finishes its posts by a reset.
void ProgressLoop::await_device() noexcept {
    const PostNumber last = port_.tx().ledger().posted();
    for (Nanos nap = kMicrosecond; !port_.tx().await(last); nap = std::min(2 * nap, kMillisecond)) {
        port_.time().sleep(nap);
        maintain(port_.time().read());
    }
}

[[gnu::noinline]] unsigned ProgressLoop::service(Nanos now) noexcept {
    scheduler_.set_urgent(false);
    maintain(now);
    port_.resets().update(now);
    port_.remotes().update(now);
    loss_alarm_.update(now);
    unsigned work = scheduler_.expire_timers(now, prefetch_flow);
    if (now >= keepalive_.due()) {
        keepalive_.sweep(now);
        ++work;
    }
    if (now >= dialer_.due()) dialer_.poll(now);
    // Taken first: what comes back during this call is looked at by the next.
    if (std::exchange(seen_returns_, port_.returns()) != port_.returns()) scheduler_.unblock();
    if (endpoints_.handshakes().can_start()) connector_.start_requests();
    work += flows_.visit_awake(now) ? 1U : 0U;
    port_.routes().collect();
    if (scheduler_.has_turns() || port_.tx().is_contended()) work += flows_.give_turns();
    if (operations_.has_draining()) operations_.collect();
    if (scheduler_.callbacks_allowed() && has_callbacks()) work += run_callbacks();
    flushes_.update();
    port_.tx().flush();
    port_.watch_tail(now);
    return work;
}

// Everything that a progress call does besides polling.
[[gnu::noinline]] unsigned ProgressLoop::run_due_work(Nanos now) noexcept {
    const auto next_due = [this] {
        return has_callbacks() ? 0 : std::min(next_background_time(), port_.maintenance_due());
    };
    unsigned work = port_.tx().reap() ? 1 : 0;
    if (now >= next_due()) work += service(now);
    // Send completions that nothing waits for can stay in their queue until the next ACK.
    const SendLedger& ledger = port_.tx().ledger();
    const bool awaits_device = ledger.expects_completion() && ledger.has_parked();
    // An ack on a fast path can return what is waited for, and does not say so.
    scheduler_.set_due(awaits_device || waits_for_returns() ? 0 : next_due());
    return work;
}

[[gnu::noinline]] unsigned ProgressLoop::keep_time() noexcept {
    has_let_reply_ = false;
    const Nanos now = port_.time().tick();
    port_.pace_acks(now, endpoints_.flow_count());
    // A fast send leaves the scheduler alone, but its post may need a signal later.
    return now < scheduler_.next_due() && now < port_.tail_due() ? 0 : run_due_work(now);
}

[[gnu::noinline, gnu::flatten]] void ProgressLoop::receive(const ReceivedBatch batch) noexcept {
    const Nanos before_poll = port_.time().last();
    input_.receive(batch);
    port_.tx().flush();
    port_.on_polled(batch, before_poll);
}

// Only a second poll tells whether a full one was a backlog, for which credits are cut.
[[gnu::noinline]] unsigned ProgressLoop::after_full_poll() noexcept {
    if (!scheduler_.has_notices()) {
        const ReceivedBatch batch = port_.datapath().poll();
        batch.count > 0 ? receive(batch) : port_.on_polled(batch, port_.time().last());
        polled_ += batch.count;
    }
    const unsigned polled = polled_;
    return polled + keep_time();
}

[[gnu::always_inline]] inline unsigned ProgressLoop::step() noexcept {
    port_.tx().flush();
    const ReceivedBatch batch = port_.datapath().poll();
    if (batch.count == 0) {
        // A thread can be descheduled between a poll and a reading, so only the earlier one is
        // safe.
        if (batch.drained) port_.on_polled(batch, port_.time().last());
        return keep_time();
    }
    receive(batch);
    polled_ = batch.count;
    if (!batch.drained) return after_full_poll();
    // The caller may be waiting for this very message, so what can wait does, for one call.
    if (!scheduler_.is_urgent() && !std::exchange(has_let_reply_, true)) return batch.count;
    return batch.count + keep_time();
}

[[gnu::noinline]] unsigned ProgressLoop::catch_up() noexcept {
    has_unseen_work_ = false;
    polled_ = 0;
    scheduler_.look_again();
    scheduler_.set_urgent(true);
    return 1 + step();
}

void ProgressLoop::send_owed_acks() noexcept {
    if (!flows_.hurry_acks()) return;
    scheduler_.set_runner(Runner::kThread);  // arm() runs no callback
    const Nanos now = port_.time().tick();
    run_due_work(now);
    scheduler_.expire_timers(now, prefetch_flow);  // so that those which were canceled wake nobody
    scheduler_.set_runner(Runner::kApplication);
}

unsigned ProgressLoop::run() noexcept {
    if (has_unseen_work_) [[unlikely]]
        return catch_up();
    return step();
}

unsigned ProgressLoop::run_in_background(bool under_callback) noexcept {
    scheduler_.set_runner(under_callback ? Runner::kThreadUnderCallback : Runner::kThread);
    scheduler_.look_again();
    input_.take_over_batch();
    const unsigned work = step();
    scheduler_.set_runner(Runner::kApplication);
    has_unseen_work_ |= work > 0 || has_callbacks();
    return work;
}

}  // namespace uct_ud
