#include "uct_ud/iface/progress_loop.h"

namespace uct_ud {
namespace {

constexpr int kMostSkippedServices = 4;
constexpr Nanos kLongAbsence = kMillisecond;

}  // namespace

bool ProgressLoop::waits_for_returns() const noexcept {
    return scheduler_.has_blocked() || scheduler_.has_turns() || operations_.has_draining() ||
           flushes_.is_waiting() || port_.routes().has_retired() || port_.resets().has_waiting();
}

Nanos ProgressLoop::next_service_time() const noexcept {
    if (scheduler_.is_urgent() || scheduler_.has_awake() || endpoints_.handshakes().can_start() ||
        (scheduler_.has_unblocked() && port_.tx().has_control_room()) ||
        (waits_for_returns() && seen_returns_ != port_.returns())) {
        return 0;
    }
    return std::min({scheduler_.next_timer(), port_.tail_due(), keepalive_.due(), dialer_.due()});
}

Nanos ProgressLoop::next_background_time() const noexcept {
    return std::min(next_service_time(), scheduler_.rounds().due());
}

Nanos ProgressLoop::next_work_time() const noexcept {
    return has_callbacks() || is_behind_ ? 0 : next_background_time();
}

unsigned ProgressLoop::run_callbacks() noexcept {
    const BatchScope replies{port_.tx(), operations_.has_several_done()};
    unsigned count = operations_.dispatch();
    count += notifier_.dispatch_notices();
    is_behind_ |= scheduler_.has_notices();
    return count;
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
    port_.resets().send_waiting();
    unsigned work = scheduler_.expire_timers(now);
    if (now >= keepalive_.due()) {
        keepalive_.sweep(now);
        ++work;
    }
    if (now >= dialer_.due()) dialer_.poll(now);
    // Taken first: what comes back during this call is looked at by the next.
    if (std::exchange(seen_returns_, port_.returns()) != port_.returns()) scheduler_.unblock();
    if (scheduler_.has_unblocked() && port_.tx().can_post_control()) scheduler_.wake_unblocked();
    if (endpoints_.handshakes().can_start()) connector_.start_requests();
    work += flows_.service_awake(now) ? 1U : 0U;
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
        return has_callbacks() ? 0 : std::min(next_service_time(), port_.maintenance_due());
    };
    unsigned work = port_.tx().reap() ? 1 : 0;
    if (now >= next_due()) work += service(now);
    // Send completions that nothing waits for can stay in their queue until the next ACK.
    const SendLedger& ledger = port_.tx().ledger();
    const bool awaits_device = ledger.expects_completion() && ledger.has_parked();
    // An ack on a fast path can return what is waited for, and does not end the quiet.
    scheduler_.set_quiet_until(awaits_device || waits_for_returns() ? 0 : next_due());
    return work;
}

// A fast send does not end the quiet, but its post may need a signal later.
bool ProgressLoop::is_quiet(Nanos now) const noexcept {
    return now < scheduler_.quiet_until() && now < port_.tail_due();
}

[[gnu::noinline]] unsigned ProgressLoop::keep_time() noexcept {
    const Nanos now = port_.time().read();
    clock_skips_.on_reading(now);
    scheduler_.step_round(now, port_.traffic(),
                          [](Task& task) { return static_cast<Flow&>(task).skips_service(); });
    return is_quiet(now) ? 0 : run_due_work(now);
}

[[gnu::always_inline]] inline unsigned ProgressLoop::after_poll() noexcept {
    skipped_services_ = 0;
    const Nanos last = port_.time().last();
    const bool skips = clock_skips_.take() && is_quiet(last) && last < scheduler_.rounds().due();
    return skips ? 0 : keep_time();
}

[[gnu::noinline, gnu::flatten]] unsigned ProgressLoop::on_packets(
    const ReceivedBatch batch) noexcept {
    Stopwatch& time = port_.time();
    const Nanos before_poll = time.last();
    input_.receive(batch);
    port_.tx().flush();
    port_.on_polled(batch, before_poll);
    // A caller that seldom comes has kept its peers waiting. A full batch pays for the clock.
    const bool was_away = !batch.drained && time.read() - before_poll > kLongAbsence;
    // The caller may be waiting for this very message, so what can wait does: for one call, or
    // for a few while more packets are waiting.
    if (!was_away && !scheduler_.is_urgent() &&
        skipped_services_++ < (batch.drained ? 1 : kMostSkippedServices)) {
        return batch.count;
    }
    return batch.count + after_poll();
}

[[gnu::always_inline]] inline unsigned ProgressLoop::step() noexcept {
    port_.tx().flush();
    const ReceivedBatch batch = port_.datapath().poll();
    if (batch.count > 0) return on_packets(batch);
    // A thread can be descheduled between a poll and a reading, so only the earlier one is safe.
    if (batch.drained) port_.on_polled(batch, port_.time().last());
    return after_poll();
}

[[gnu::noinline]] unsigned ProgressLoop::catch_up() noexcept {
    is_behind_ = false;
    scheduler_.set_quiet_until(0);
    const unsigned work = 1 + run_callbacks();
    // A poll would only lengthen a backlog. If that lasts, the background thread polls.
    return work + (scheduler_.has_notices() ? keep_time() : step());
}

unsigned ProgressLoop::run() noexcept {
    if (is_behind_) [[unlikely]]
        return catch_up();
    return step();
}

unsigned ProgressLoop::run_in_background(bool under_callback) noexcept {
    scheduler_.set_runner(under_callback ? Runner::kThreadUnderCallback : Runner::kThread);
    scheduler_.set_quiet_until(0);
    input_.take_over_batch();
    const unsigned work = step();
    scheduler_.set_runner(Runner::kApplication);
    is_behind_ |= work > 0 || has_callbacks();
    return work;
}

}  // namespace uct_ud
