#include "uct_ud/core/notice.h"

#include "uct_ud/core/delivery.h"
#include "uct_ud/core/failure.h"

namespace uct_ud {
namespace {

// These come after everything else of the endpoint.
bool has_final_callbacks(const Flow& flow) noexcept {
    return flow.connection.failed() && flow.open_operations == 0 && flow.pending.empty() &&
           flow.inbox.empty() &&
           (flow.owes_error_handler || !flow.awaiting_cancel.empty() ||
            flow.close_operation != nullptr);
}

void run_final_callbacks(Flow& flow) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    while (!flow.awaiting_cancel.empty()) {
        engine.operations.finish_last(flow, take_front(flow.awaiting_cancel), Status::kOk);
    }
    if (Operation* operation = std::exchange(flow.close_operation, nullptr)) {
        engine.operations.finish_last(
            flow, *operation, connection.lost_data ? status_of(connection.cause) : Status::kOk);
    }
    if (std::exchange(flow.owes_error_handler, false) && engine.on_error.function != nullptr) {
        engine.on_error.function(engine.on_error.arg, connection, error_of(connection));
    }
}

void dispatch(Flow& flow) noexcept {
    Connection& connection = flow.connection;
    if (connection.handshake.established()) announce(connection);
    deliver_inbox(flow);
    if (connection.closed()) {
        discard_pending(flow, Status::kCanceled);
    } else if (connection.failed()) {
        discard_pending(flow, status_of(connection.cause));
    }
    if (has_final_callbacks(flow)) run_final_callbacks(flow);
    wake(flow);
}

}  // namespace

bool has_last_callbacks(const Flow& flow) noexcept {
    return !flow.pending.empty() || has_final_callbacks(flow);
}

void announce(Connection& connection) noexcept {
    if (connection.announced || connection.closed()) return;
    connection.announced = true;
    if (connection.failed()) connection.flow->owes_error_handler = true;
    const auto& handler = connection.engine.on_accept;
    if (handler.function != nullptr) handler.function(handler.arg, connection);
}

void discard_pending(Flow& flow, Status status) noexcept {
    PendingQueue discarded;  // a callback may queue new ones, which stay
    discarded.swap(flow.pending);
    // Until the last has heard, the endpoint must not look as if it had nothing outstanding.
    ++flow.open_operations;
    while (!discarded.empty()) {
        PendingRequest& request = take_front(discarded);
        static_cast<void>(request.callback(request, status));
    }
    --flow.open_operations;
}

unsigned dispatch_notices(Engine& engine) noexcept {
    unsigned count = 0;
    for (; !engine.notices.empty(); ++count) dispatch(take_front(engine.notices));
    return count;
}

}  // namespace uct_ud
