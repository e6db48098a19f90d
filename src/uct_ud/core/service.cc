#include "uct_ud/core/service.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/flush.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/turns.h"
#include "uct_ud/core/window.h"

namespace uct_ud {
namespace {

using Wait = Liveness::Wait;

constexpr Nanos kLongestIdleFlow = 100 * kMillisecond;
constexpr std::uint32_t kRetriesInRequestSlot = 4;
constexpr std::size_t kSlotsPerSweep = 64;

// How long the connection may be idle before its peer is checked, or kNever.
Nanos idle_limit(const Config& config, Owner owner) noexcept {
    const auto limit = [](std::chrono::nanoseconds setting) {
        return setting.count() == 0 ? kNever : setting.count();
    };
    return std::min(limit(config.keepalive),
                    owner == Owner::kLibrary ? limit(config.idle_timeout) : kNever);
}

void note_traffic(Flow& flow, Nanos now) noexcept {
    const std::uint32_t received = flow.rx.expected().ahead_of(flow.seen_expected);
    if (received == 0 && flow.window.next() == flow.seen_next) return;
    if (received > 0) {
        flow.connection.engine.credits.on_packets(flow.credit_epoch, received, now);
        flow.liveness.on_heard();
    }
    flow.seen_expected = flow.rx.expected();
    flow.seen_next = flow.window.next();
    flow.last_traffic = flow.connection.idle_since = now;
}

Wait current_wait(const Flow& flow) noexcept {
    const Connection& connection = flow.connection;
    if (connection.failed()) {
        return flow.owes_close && !connection.engine.holds_close_notices ? Wait::kAnswer
                                                                         : Wait::kNothing;
    }
    if (!connection.handshake.established()) {
        return connection.host == nullptr || is_unstarted(connection) ? Wait::kNothing
                                                                      : Wait::kAnswer;
    }
    if (flow.window.span() > flow.window.unsent() || connection.credit == 0 ||
        !flow.awaiting_echo.empty()) {
        return Wait::kAnswer;
    }
    const bool holds_something = !flow.outgoing.empty() || !flow.incoming.empty() ||
                                 !flow.undecided_offers.empty() || flow.rx.held() > 0 ||
                                 flow.receiver_full;
    return holds_something ? Wait::kApplication : Wait::kNothing;
}

Nanos patience(const Flow& flow, Wait wait) noexcept {
    const Engine& engine = flow.connection.engine;
    if (wait == Wait::kApplication) return engine.peer_timeout() / 4;
    // A stranger's request costs few packets. A real peer repeats it, which is answered at once.
    if (is_half_open(flow.connection)) return engine.peer_timeout() / 16;
    return flow.rtt.timeout(engine.device.ack_delay) + flow.congestion.pause();
}

void time_out(Flow& flow, Liveness::Verdict verdict) noexcept {
    Connection& connection = flow.connection;
    if (connection.failed()) {
        flow.owes_close = false;
    } else if (verdict == Liveness::Verdict::kBlackHole) {
        fail(connection, flow.window.awaits_dropped() ? Cause::kBadPacket : Cause::kBlackHole);
    } else if (connection.host->route == nullptr) {
        fail(connection, Cause::kNoRoute);
    } else {
        connection.engine.routes.distrust(*connection.host);
        fail(connection,
             connection.handshake.established() ? Cause::kWentSilent : Cause::kNeverAnswered);
    }
}

// Returns whether the flow waits for its peer.
bool watch_peer(Flow& flow, Nanos now) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    const Wait wait = current_wait(flow);
    const auto verdict = flow.liveness.update(wait, now, engine.backlog.read_until(),
                                              wait == Wait::kNothing ? 0 : patience(flow, wait),
                                              engine.peer_timeout());
    if (verdict == Liveness::Verdict::kAskAgain) {
        flow.wants_repeat = true;
        if (!connection.handshake.established()) ++engine.counters.handshake_retries;
        if (flow.holds_request_slot && flow.liveness.retries() >= kRetriesInRequestSlot) {
            leave_handshake_queues(connection);
        }
    } else if (verdict != Liveness::Verdict::kFine) {
        time_out(flow, verdict);
        wake_now(flow);
    }
    flow.times_sends = wait == Wait::kAnswer;
    return wait != Wait::kNothing;
}

void reopen_receiver(Flow& flow) noexcept {
    if (!has_spare_buffer(flow.connection) || !has_spare_offer(flow)) return hold_up(flow);
    flow.receiver_full = false;
    flow.acks.hurry();
}

// Returns when an ACK is due, if that is later.
Nanos send_due_control(Flow& flow, Nanos now) noexcept {
    const Connection& connection = flow.connection;
    const bool acknowledging = connection.handshake.established() && !connection.failed();
    const Nanos ack_due = acknowledging ? flow.acks.deadline(flow.rx.expected(), now,
                                                             connection.engine.device.ack_delay)
                                        : kNever;
    if (!send_control(flow, ack_due <= now)) hold_up(flow);
    return ack_due <= now ? kNever : ack_due;
}

// Clears a deadline that has passed; 0 stands for none.
Nanos expire(Nanos& deadline, Nanos now) noexcept {
    if (deadline <= now) deadline = 0;
    return deadline == 0 ? kNever : deadline;
}

bool is_empty(Flow& flow) noexcept {
    return flow.window.all_acked() && flow.open_operations == 0 && flow.pending.empty() &&
           flow.to_answer.empty() && flow.inbox.empty() && !flow.owes_error_handler &&
           flow.awaiting_cancel.empty() && flow.close_operation == nullptr &&
           !is_linked<ServiceTag>(flow) && !is_linked<NoticeTag>(flow);
}

// For a flow that is empty and waits for nothing. Returns when to look again, or nothing if the
// flow is gone.
std::optional<Nanos> retire(Flow& flow, Nanos now) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    if (engine.closing) return kNever;  // its callbacks may still use any endpoint
    const Nanos limit = idle_limit(engine.config, connection.owner);
    if (!connection.failed() && flow.last_traffic != kNever) {
        const Nanos idle_at = flow.last_traffic + std::min(kLongestIdleFlow, limit / 2);
        if (now < idle_at) return idle_at;
    }
    // A later flush relies on this; and a batch may point to the flow's bundle.
    if (!engine.tx.await(flow.window.last_held_post())) {
        hold_up(flow);
        return kNever;
    }
    if (connection.failed() && connection.owner != Owner::kUser) {
        destroy(connection);
        return {};
    }
    deactivate(flow);
    if (limit != kNever && engine.sweep_timer.due() == kNever) {
        engine.timers.schedule(engine.sweep_timer, now);
    }
    return {};
}

}  // namespace

void serve(Flow& flow, Nanos now) noexcept {
    Connection& connection = flow.connection;
    note_traffic(flow, now);
    if (now >= flow.window.loss_deadline()) detect_losses(flow, now);
    if (connection.closed() && !connection.failed()) continue_close(flow, now);
    if (flow.receiver_full) reopen_receiver(flow);
    const bool waiting = watch_peer(flow, now);
    const Nanos ack_due = send_due_control(flow, now);
    flow.times_receives = ack_due != kNever;
    Nanos due = std::min({ack_due, flow.liveness.deadline(), flow.window.loss_deadline(),
                          expire(flow.paused_until, now), expire(flow.pending_retry_at, now)});

    if (connection.failed() || connection.closed()) [[unlikely]] {
        if (has_last_callbacks(flow)) post_notice(flow);
        if (!connection.failed()) due = std::min(due, flow.close_deadline);
    } else if (!flow.pending.empty() && !connection.engine.user_is_here) {
        post_notice(flow);  // has it served again when requests can be called
    }
    request_turn(flow);
    allow_quick_sends(flow);

    if (!waiting && due == kNever && is_empty(flow)) {
        const std::optional<Nanos> again = retire(flow, now);
        if (!again) return;
        due = *again;
    }
    // An early timer only causes another service, which is cheaper than moving it each time.
    if (due < flow.Timer::due()) connection.engine.timers.schedule(flow, due);
}

void sweep_idle(Engine& engine, Nanos now) noexcept {
    const ConnectionTable& table = engine.connections;
    if (table.size() == 0) return;
    if (engine.sweep_slot >= table.slot_count()) engine.sweep_slot = 0;
    const std::size_t end = std::min(engine.sweep_slot + kSlotsPerSweep, table.slot_count());
    for (; engine.sweep_slot < end; ++engine.sweep_slot) {
        Connection* connection = table.slot(engine.sweep_slot);
        if (connection != nullptr && connection->flow == nullptr &&
            connection->handshake.established() &&
            now - connection->idle_since >= idle_limit(engine.config, connection->owner)) {
            static_cast<void>(check(*connection, nullptr));
        }
    }
    const auto steps =
        static_cast<Nanos>((table.slot_count() + kSlotsPerSweep - 1) / kSlotsPerSweep);
    const Nanos round = idle_limit(engine.config, Owner::kLibrary) / 8;
    engine.timers.schedule(engine.sweep_timer, now + std::max(round / steps, kMicrosecond));
}

}  // namespace uct_ud
