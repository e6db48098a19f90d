#include "uct_ud/core/progress.h"

#include <algorithm>

#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/flush.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/receive.h"
#include "uct_ud/core/service.h"
#include "uct_ud/core/sleep.h"
#include "uct_ud/core/turns.h"

namespace uct_ud {
namespace {

constexpr Nanos kMaintenanceInterval = 10 * kMillisecond;
// How long unsignaled posts may keep buffers and routes when nobody waits for them.
constexpr Nanos kTailDelay = kMillisecond;
constexpr int kMostSkippedServices = 4;
constexpr Nanos kLongAbsence = kMillisecond;

// Changes whenever the device or the user gives something back.
std::uint64_t resource_state(const Engine& engine) noexcept {
    return engine.tx.ledger().finished().raw() + engine.pool.returns() + engine.spare.returns() +
           engine.decided_offers;
}

bool holds_for_device(const Engine& engine) noexcept {
    return engine.tx.ledger().has_parked() || engine.routes.has_retired();
}

bool has_callbacks(const Engine& engine) noexcept {
    return !engine.notices.empty() || engine.operations.has_done();
}

bool has_senders(const Engine& engine) noexcept {
    return !engine.senders.empty() || !engine.short_of_buffers.empty();
}

bool waits_for_resources(const Engine& engine) noexcept {
    return !engine.held_up.empty() || has_senders(engine) || engine.operations.has_draining() ||
           !engine.flushes.empty() || engine.routes.has_retired();
}

bool has_work_now(const Engine& engine) noexcept {
    return engine.needs_service || !engine.awake.empty() || can_start_request(engine) ||
           (waits_for_resources(engine) && engine.seen_resources != resource_state(engine)) ||
           (engine.tail_due == kNever && holds_for_device(engine) &&
            engine.tx.ledger().unsignaled() > 0);
}

void maintain(Engine& engine, Nanos now) noexcept {
    engine.maintenance_due = now + kMaintenanceInterval;
    if (engine.device_failure) return;
    engine.device_failure = engine.datapath->maintain();
    if (!engine.device_failure) return;
    engine.log->write(LogLevel::kError, "%s", engine.device_failure.message());
    engine.connections.for_each(
        [](Connection& connection) { fail(connection, Cause::kDeviceDead); });
}

unsigned expire_timers(Engine& engine, Nanos now) noexcept {
    unsigned count = 0;
    for (; Timer* timer = engine.timers.pop_expired(now); ++count) {
        if (timer == &engine.sweep_timer) {
            sweep_idle(engine, now);
        } else {
            wake(*static_cast<Flow*>(timer));
        }
    }
    return count;
}

// The last posts before a queue goes idle would never get a completion.
void watch_tail(Engine& engine, Nanos now) noexcept {
    const SendLedger& ledger = engine.tx.ledger();
    if (!holds_for_device(engine) || ledger.unsignaled() == 0) {
        engine.tail_due = kNever;
    } else if (engine.tail_due == kNever || ledger.will_finish(engine.tail_post)) {
        engine.tail_post = ledger.posted();
        engine.tail_due = now + kTailDelay;
    } else if (now >= engine.tail_due) {
        static_cast<void>(engine.tx.await(ledger.posted()));
        engine.tail_due = kNever;
    }
}

unsigned serve_awake(Engine& engine, Nanos now) noexcept {
    List<Flow, ServiceTag> flows;  // those that wake again wait for the next call
    flows.swap(engine.awake);
    const BatchScope batch{engine.tx, !flows.empty() && &flows.front() != &flows.back()};
    const PostNumber before = engine.tx.ledger().posted();
    while (!flows.empty()) {
        Flow& flow = take_front(flows);
        flow.awake = false;
        serve(flow, now);
    }
    return engine.tx.ledger().posted() != before ? 1 : 0;
}

// While the user keeps sending, the next send brings the signal that would otherwise cost a post.
void collect_operations(Engine& engine) noexcept {
    engine.tx.flush();
    engine.tx.reap();
    engine.operations.collect();
    if (!engine.operations.needs_signal()) return;
    const PostNumber posted = engine.tx.ledger().posted();
    if (engine.tx.ledger().will_finish(engine.unsignaled_post)) {
        engine.unsignaled_post = posted;
        engine.needs_service = true;
    } else {
        static_cast<void>(engine.tx.await(posted));
        engine.operations.collect();
    }
}

unsigned run_callbacks(Engine& engine) noexcept {
    const BatchScope replies{engine.tx, engine.operations.has_several_done()};
    const unsigned count = engine.operations.dispatch();
    return count + dispatch_notices(engine);
}

[[gnu::noinline]] unsigned service(Engine& engine, Nanos now) noexcept {
    engine.needs_service = false;
    engine.backlog.update(now, engine.drained_at,
                          engine.counters.packets_received + engine.datapath->error_count(),
                          engine.device.rx_capacity);
    unsigned work = 0;
    if (now >= engine.maintenance_due) maintain(engine, now);
    if (now >= engine.timers.next_check()) work += expire_timers(engine, now);
    // Taken first: what comes back during this call is looked at by the next.
    if (const auto state = resource_state(engine); state != engine.seen_resources) {
        engine.seen_resources = state;
        while (!engine.held_up.empty()) wake(engine.held_up.front());
    }
    if (!engine.unstarted_requests.empty()) {
        const BatchScope batch{engine.tx, true};
        start_requests(engine);
    }
    work += serve_awake(engine, now);
    engine.routes.collect();
    if (has_senders(engine)) work += give_turns(engine);
    if (engine.operations.has_draining()) collect_operations(engine);
    if (engine.user_is_here && has_callbacks(engine)) work += run_callbacks(engine);
    if (!engine.flushes.empty()) continue_flushes(engine);
    engine.tx.flush();
    watch_tail(engine, now);
    return work;
}

// Completions that nothing waits for can stay in their queue until the next ACK.
[[gnu::noinline]] bool is_busy(const Engine& engine) noexcept {
    return has_work_now(engine) || has_callbacks(engine) ||
           (engine.tx.ledger().expects_completion() &&
            (waits_for_resources(engine) || engine.tx.ledger().has_parked()));
}

// Everything that a progress call does besides polling.
[[gnu::noinline]] unsigned look_around(Engine& engine, Nanos now) noexcept {
    const auto next_timer = [&engine] {
        return std::min({engine.timers.next_check(), engine.maintenance_due, engine.tail_due});
    };
    unsigned work = engine.tx.reap() ? 1 : 0;

    if (now >= next_timer() || has_work_now(engine) || has_callbacks(engine)) {
        work += service(engine, now);
    }
    engine.quiet_until = is_busy(engine) ? 0 : next_timer();
    return work;
}

unsigned after_poll(Engine& engine, Nanos now) noexcept {
    engine.skipped_services = 0;
    return now < engine.quiet_until ? 0 : look_around(engine, now);
}

[[gnu::always_inline]] inline unsigned after_packets(Engine& engine, const ReceivedBatch batch,
                                                     Nanos before_poll) noexcept {
    engine.tx.flush();
    if (batch.drained) {
        engine.drained_at = before_poll;
    } else {
        engine.backlog.on_full_poll(engine.drained_at);
    }
    // A caller that seldom comes has kept its peers waiting. A full batch pays for the clock.
    const bool was_away = !batch.drained && engine.time.read() - before_poll > kLongAbsence;
    // The caller may be waiting for this very message, so what can wait does: for one call, or
    // for a few while more packets are waiting.
    if (!was_away && !engine.needs_service &&
        engine.skipped_services++ < (batch.drained ? 1 : kMostSkippedServices)) {
        return batch.count;
    }
    const Nanos now = engine.time.read();
    return batch.count + after_poll(engine, now);
}

[[gnu::noinline]] unsigned on_packets(Engine& engine, const ReceivedBatch batch) noexcept {
    const Nanos before_poll = engine.time.last();
    {
        const BatchScope replies{engine.tx, batch.count > 1};
        receive(engine, batch);
    }
    return after_packets(engine, batch, before_poll);
}

// The same for a poll of one packet. Every instruction here adds to latency.
[[gnu::noinline, gnu::flatten]] unsigned on_lone_packet(Engine& engine,
                                                        const Received& packet) noexcept {
    const Nanos before_poll = engine.time.last();
    receive_one(engine, packet);
    return after_packets(engine, {&packet, 1}, before_poll);
}

[[gnu::always_inline]] inline unsigned step(Engine& engine) noexcept {
    engine.tx.flush();
    const ReceivedBatch batch = engine.datapath->poll();
    if (batch.count > 0) {
        const bool lone = batch.count == 1 && batch.drained == 1;
        return lone ? on_lone_packet(engine, *batch.packets) : on_packets(engine, batch);
    }
    // A thread can be descheduled between a poll and a reading, so only the earlier one is safe.
    const Nanos before_poll = engine.time.last();
    const Nanos now = engine.time.read();
    if (batch.drained) engine.drained_at = before_poll;
    return after_poll(engine, now);
}

}  // namespace

unsigned progress(Engine& engine) noexcept {
    engine.in_callbacks = engine.user_has_progressed = true;
    unsigned work = 0;
    if (engine.unseen_background_work) [[unlikely]] {
        engine.unseen_background_work = false;
        engine.quiet_until = 0;
        work = 1 + run_callbacks(engine);  // its messages come before those of this poll
    }
    work += step(engine);
    engine.in_callbacks = false;
    return work;
}

unsigned progress_in_background(Engine& engine) noexcept {
    engine.user_is_here = false;
    const unsigned work = step(engine);
    engine.user_is_here = true;
    engine.unseen_background_work |= work > 0;
    if (engine.armed) wake_sleeper(engine, work > 0);
    return work;
}

Nanos next_work_time(const Engine& engine) noexcept {
    if (has_work_now(engine) || has_callbacks(engine) || engine.unseen_background_work) return 0;
    return std::min(engine.timers.next_check(), engine.tail_due);
}

}  // namespace uct_ud
