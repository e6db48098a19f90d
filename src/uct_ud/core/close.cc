#include "uct_ud/core/close.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/delivery.h"
#include "uct_ud/core/failure.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

bool is_ours_to_announce(Cause cause) noexcept {
    return cause == Cause::kClosed || cause == Cause::kCanceled || cause == Cause::kNoHandler ||
           cause == Cause::kBadPacket || cause == Cause::kNoMemory || cause == Cause::kBlackHole;
}

void discard_early_packets(Flow& flow) noexcept {
    Engine& engine = flow.connection.engine;
    engine.counters.dropped_closed += flow.rx.held();
    while (flow.rx.held() > 0) release(engine, flow.rx.take_oldest());
}

void abandon(Flow& flow, Status status) noexcept {
    Connection& connection = flow.connection;
    Operations& operations = connection.engine.operations;
    complete_acknowledged(flow);
    connection.abandoned_packets = static_cast<std::uint16_t>(flow.window.span());
    if (!flow.window.all_acked()) connection.lost_data = true;
    flow.quick_sends = 0;
    flow.quick_receives = flow.receiver_full = flow.wants_ack_request = false;
    flow.bundle.seal();
    unlink<SenderTag>(flow);
    flow.window.abandon();
    discard_early_packets(flow);
    operations.finish_all(flow.awaiting_ack, status);
    abandon_outgoing(flow, status);
    abandon_incoming(flow, status);
    operations.finish_all(flow.awaiting_transfers, status);
    operations.finish_all(flow.awaiting_echo, status);
}

void report(const Connection& connection) noexcept {
    Engine& engine = connection.engine;
    const Cause cause = connection.cause;
    if (!connection.announced || status_of(cause) == Status::kCanceled) return;
    const bool orderly = cause == Cause::kPeerClosed && !connection.lost_data;
    engine.counters.endpoint_failures += orderly ? 0 : 1;
    const LogLevel level = orderly ? LogLevel::kInfo : LogLevel::kError;
    if (engine.log->wants(level)) engine.log->write(level, "%s", error_of(connection).message());
}

// Whether a callback is still to come, or data still to be acknowledged.
bool has_outstanding(Flow& flow) noexcept {
    return flow.open_operations > 0 || !flow.pending.empty() || flow.in_pending_turn ||
           !flow.awaiting_cancel.empty() || !flow.window.all_acked();
}

void stop_receiving(Flow& flow) noexcept {
    Engine& engine = flow.connection.engine;
    flow.quick_sends = 0;
    flow.receiver_full = flow.owes_error_handler = false;
    flow.bundle.seal();
    stop_delivering(flow);
    const bool peer_is_sending = flow.rx.held() > 0 || !flow.incoming.empty();
    discard_early_packets(flow);
    abandon_incoming(flow, Status::kCanceled);
    engine.operations.finish_all(flow.awaiting_echo, Status::kCanceled);
    if (peer_is_sending) refuse_messages(flow);
}

}  // namespace

void fail(Connection& connection, Cause cause, std::uint8_t detail) noexcept {
    if (connection.failed()) return;
    Engine& engine = connection.engine;
    leave_handshake_queues(connection);
    engine.connections.shared.erase(connection);
    Flow* flow = activate(connection);  // without one, only status() tells
    connection.cause = cause;
    connection.cause_detail = detail;
    if (flow != nullptr) {
        abandon(*flow, status_of(cause));
        flow->owes_close = is_ours_to_announce(cause) && connection.handshake.has_partner();
        flow->wants_repeat = flow->owes_close && !engine.holds_close_notices;
        flow->liveness.on_progress();
        flow->owes_error_handler =
            connection.announced && !connection.closed() && cause != Cause::kCanceled;
        wake_now(*flow);
    }
    if (engine.closing && connection.lost_data && engine.close_status == Status::kOk) {
        engine.close_status = status_of(cause);
    }
    report(connection);
}

Status cancel(Connection& connection, Completion* completion) noexcept {
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    const bool outstanding = has_outstanding(*flow);
    if (outstanding && completion != nullptr) {
        if (connection.closed()) return Status::kInvalidState;
        Operation* operation = connection.engine.operations.start(nullptr, completion, false);
        if (operation == nullptr) return Status::kNoMemory;
        flow->awaiting_cancel.push_back(*operation);
        wake_now(*flow);
    }
    if (connection.owner == Owner::kLibrary) connection.owner = Owner::kUser;
    stop_delivering(*flow);
    flow->owes_error_handler = false;
    fail(connection, Cause::kCanceled);
    if (!connection.closed()) send_control(*flow, false);
    return outstanding ? Status::kInProgress : Status::kOk;
}

Status close(Connection& connection, CloseMode mode, Completion* completion) noexcept {
    if (connection.closed()) return Status::kOk;  // by Iface::close(), whose callbacks may call
    Engine& engine = connection.engine;
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    const bool outstanding = has_outstanding(*flow);
    if (outstanding && completion != nullptr) {
        flow->close_operation = engine.operations.start(nullptr, completion, false);
        if (flow->close_operation == nullptr) return Status::kNoMemory;
    }
    if (is_half_open(connection)) leave_handshake_queues(connection);
    connection.owner = Owner::kNobody;
    engine.connections.shared.erase(connection);
    stop_receiving(*flow);
    wake_now(*flow);
    if (mode == CloseMode::kCancel || !outstanding) {
        fail(connection, Cause::kClosed);
        send_control(*flow, false);
    }
    return outstanding ? Status::kInProgress : Status::kOk;
}

void continue_close(Flow& flow, Nanos now) noexcept {
    if (flow.outgoing.empty()) {
        flow.close_deadline = kNever;
    } else {
        if (flow.close_deadline == kNever) {
            flow.close_deadline = now + flow.connection.engine.peer_timeout();
        }
        if (flow.connection.engine.backlog.read_until() >= flow.close_deadline) {
            withdraw_offers(flow);
            flow.close_deadline = kNever;
        }
    }
    // A flush may still wait for the handshake, though there was nothing to deliver.
    if (flow.window.all_acked() && flow.outgoing.empty() && flow.awaiting_ack.empty()) {
        fail(flow.connection, Cause::kClosed);
    }
}

void refuse_messages(Flow& flow) noexcept {
    flow.refusing = true;
    withdraw_offers(flow);  // their answers would be behind what we refuse
    if (flow.connection.handshake.established()) flow.acks.hurry();
    wake_now(flow);
}

void on_close(Flow& flow, const wire::Control& notice) noexcept {
    Connection& connection = flow.connection;
    if (!connection.failed()) {
        // The notice itself shows that the peer had paired with us.
        if (on_traffic(flow) && flow.window.is_possible(notice.header.ack)) {
            on_piggybacked_ack(flow, notice.header.ack);
        }
        fail(connection, cause_told(notice.hello.reason));
    }
    flow.owes_close = flow.wants_repeat = false;
    wake_now(flow);
}

void on_reset(Connection& connection, const wire::Control& reset) noexcept {
    Engine& engine = connection.engine;
    const wire::Reason reason = reset.hello.reason;
    const bool answers_us =
        connection.host != nullptr && reset.hello.sender_connection == connection.remote_id &&
        wire::fingerprint(reset.hello.sender.device) == wire::fingerprint(connection.peer.device);
    Flow* flow = answers_us ? activate(connection) : nullptr;
    if (flow == nullptr) {
        ++engine.counters.dropped_stale;
    } else if (connection.failed()) {
        flow->owes_close = flow->wants_repeat = false;
        wake_now(*flow);
    } else if (reason == wire::Reason::kUnknownConnection && connection.may_restart &&
               connection.handshake.state() == Handshake::State::kPaired) {
        restart_handshake(*flow);
    } else {
        fail(connection, cause_told(reason), reset.header.handler);
    }
}

}  // namespace uct_ud
