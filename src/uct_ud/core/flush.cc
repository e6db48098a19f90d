#include "uct_ud/core/flush.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/send.h"
#include "uct_ud/protocol/stamp.h"

namespace uct_ud {
namespace {

bool is_connecting(const Connection& connection) noexcept {
    return connection.announced && connection.host != nullptr && !connection.failed() &&
           !connection.handshake.established();
}

bool is_flushed(Flow& flow) noexcept {
    return flow.window.all_acked() && flow.open_sends == 0 && !is_connecting(flow.connection) &&
           flow.connection.engine.tx.await(flow.window.last_held_post());
}

// Spares the wait for the peer's delayed ACK; once for any one packet.
void ask_for_ack(Flow& flow) noexcept {
    const TxWindow& window = flow.window;
    if (window.in_flight() == 0 || window.unsent() > 0 || flow.after_last_stamp == window.next()) {
        return;
    }
    flow.after_last_stamp = window.next();
    flow.wants_ack_request = true;
    if (!send_control(flow, false)) wake(flow);
}

bool is_flushed(Engine& engine) noexcept {
    for (Flow& flow : engine.active) {
        if (is_flushed(flow) && flow.pending.empty()) continue;
        // It is likely to be the one that holds up the next call, too.
        unlink<ActiveTag>(flow);
        engine.active.push_front(flow);
        return false;
    }
    return engine.unstarted_requests.empty();
}

}  // namespace

Status flush(Connection& connection, Completion* completion) noexcept {
    // A peer that takes everything and then closes has not made the flush fail.
    const bool delivered_all = connection.cause == Cause::kPeerClosed && !connection.lost_data &&
                               connection.handshake.established();
    if (const Status status = check_usable(connection); status != Status::kOk && !delivered_all) {
        return status;
    }
    if (connection.flow == nullptr && !is_connecting(connection)) return Status::kOk;
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    if (!flow->pending.empty() && !flow->in_pending_turn) return Status::kNoResource;
    if (is_flushed(*flow)) return Status::kOk;

    if (completion != nullptr) {
        Operation* operation = connection.engine.operations.start(flow, completion, true);
        if (operation == nullptr) return Status::kNoMemory;
        operation->psn = flow->window.next();
        operation->transfer = flow->next_transfer;
        (flow->outgoing.empty() ? flow->awaiting_ack : flow->awaiting_transfers)
            .push_back(*operation);
        complete_acknowledged(*flow);
    }
    ask_for_ack(*flow);
    return Status::kInProgress;
}

Status flush(Engine& engine, Completion* completion) noexcept {
    if (engine.closing) return Status::kInvalidState;
    if (is_flushed(engine)) return Status::kOk;
    if (completion != nullptr) {
        Operation* operation = engine.operations.start(nullptr, completion, false);
        if (operation == nullptr) return Status::kNoMemory;
        engine.flushes.push_back(*operation);
    }
    for (Flow& flow : engine.active) ask_for_ack(flow);
    return Status::kInProgress;
}

void continue_flushes(Engine& engine) noexcept {
    if (is_flushed(engine)) engine.operations.finish_all(engine.flushes, Status::kOk);
}

Status check(Connection& connection, Completion* completion) noexcept {
    if (const Status status = check_usable(connection); status != Status::kOk) return status;
    Engine& engine = connection.engine;
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    if (completion == nullptr && !flow->awaiting_echo.empty()) return Status::kInProgress;
    Operation* operation = engine.operations.start(flow, completion, false);
    if (operation == nullptr) return Status::kNoMemory;
    connection.idle_since = engine.time.read();
    operation->stamp = data_stamp(connection.idle_since);
    flow->awaiting_echo.push_back(*operation);
    if (connection.handshake.established()) flow->wants_ack_request = true;
    wake(*flow);
    return Status::kInProgress;
}

}  // namespace uct_ud
