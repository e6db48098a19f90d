#include "uct_ud/core/acknowledge.h"

#include <algorithm>

#include "uct_ud/core/close.h"
#include "uct_ud/core/window.h"
#include "uct_ud/protocol/stamp.h"

namespace uct_ud {
namespace {

void take_sample(Flow& flow, const wire::Report& report, Nanos now) noexcept {
    const std::int32_t age = control_stamp(now).since(report.echo);
    if (age < 0) return;
    const Nanos rtt = std::max(age, 1) * wire::kStampNanos;
    const Nanos waited =
        report.echo_wait * wire::kStampNanos + (now - flow.connection.engine.drained_at);
    flow.rtt.add(rtt);
    const bool decided = flow.congestion.on_sample(
        {.now = now, .rtt = rtt, .fabric_rtt = rtt - waited, .credit = report.credit}, flow.rtt);
    // A whole pause later, the decision would be out of date.
    if (decided && flow.congestion.pause() > 0) pause_from(flow, now - rtt);
}

void complete_checks(Flow& flow, wire::Stamp echo) noexcept {
    while (!flow.awaiting_echo.empty() && !echo.before(flow.awaiting_echo.front().stamp)) {
        flow.connection.engine.operations.finish(take_front(flow.awaiting_echo), Status::kOk);
        flow.liveness.on_progress();
    }
}

void take_credit(Flow& flow, const wire::Report& report) noexcept {
    Connection& connection = flow.connection;
    // What the peer dropped while it was full is found by the next probe, so let that come soon.
    if (connection.credit == 0 && report.credit > 0) flow.liveness.on_progress();
    if (report.credit < connection.credit) flow.quick_sends = 0;
    connection.credit = report.credit;
}

}  // namespace

void on_piggybacked_ack(Flow& flow, Psn ack) noexcept {
    if (!flow.window.acked().before(ack)) return;
    flow.congestion.on_delivered(flow.window.on_ack(ack));
    flow.liveness.on_progress();
    wake(flow);
    if (!flow.awaiting_ack.empty() || !flow.pending.empty() || flow.window.size() > 0) {
        complete_acknowledged(flow);
        wake_now(flow);
    }
}

void on_report(Flow& flow, Psn ack, const wire::Report& report) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    const Nanos now = engine.time.last();
    TxWindow& window = flow.window;
    const bool current = !ack.before(window.acked());
    const bool advances = window.acked().before(ack);

    engine.tx.reap();  // so that what this drops can go straight to the pool
    const TxWindow::Delivered delivered = window.on_report(ack, report, now, flow.rtt);
    flow.congestion.on_delivered(delivered.packets);
    connection.false_resends += delivered.false_resends;
    engine.counters.false_resends += delivered.false_resends;
    if (current) take_credit(flow, report);

    flow.liveness.on_heard();
    const bool progress = advances || delivered.packets > 0;
    if (progress) flow.liveness.on_progress();
    if ((report.flags & wire::Report::kHasEcho) != 0) {
        const bool answers_probe = window.detector().on_echo(report.echo);
        const bool misses_data = window.in_flight() > 0 || window.awaits_dropped();
        if (answers_probe && !progress && report.credit > 0 && misses_data) {
            flow.liveness.on_futile_answer();
        }
        complete_checks(flow, report.echo);
    }
    detect_losses(flow, now);
    if ((report.flags & wire::Report::kFreshEcho) != 0) take_sample(flow, report, now);
    complete_acknowledged(flow);
    wake_now(flow);

    // Both sides are closing, and each would wait for the other to take its data.
    if ((report.flags & wire::Report::kRefusing) != 0 && connection.closed()) {
        fail(connection, Cause::kPeerClosed);
        flow.owes_close = flow.wants_repeat = true;
    }
}

void detect_losses(Flow& flow, Nanos now) noexcept {
    const std::uint32_t lost = flow.window.detect_losses(now, flow.rtt);
    if (flow.connection.credit > 0) flow.congestion.on_lost(lost);  // else the peer dropped them
}

[[gnu::flatten]] void complete_acknowledged(Flow& flow) noexcept {
    if (!flow.connection.handshake.established()) return;
    Fifo<Operation>& waiting = flow.awaiting_ack;
    while (!waiting.empty() && !flow.window.acked().before(waiting.front().psn)) {
        flow.connection.engine.operations.finish(take_front(waiting), Status::kOk);
    }
}

}  // namespace uct_ud
