#include "uct_ud/endpoint/flushes.h"

namespace uct_ud {

Status Flushes::flush(Connection& connection, Completion* completion) noexcept {
    const Lifecycle& lifecycle = connection.lifecycle();
    // A peer that takes everything and then closes has not made the flush fail.
    const bool delivered = lifecycle.is_delivered_and_closed() && lifecycle.was_established();
    if (lifecycle.send_status() != Status::kOk && !delivered) return lifecycle.send_status();
    if (connection.flow() == nullptr && !lifecycle.is_connecting()) return Status::kOk;
    Flow* flow = endpoints_.activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    if (!flow->pending().empty() && !flow->pending().is_running()) return Status::kNoResource;
    if (flow->is_flushed()) return Status::kOk;
    if (completion != nullptr) {
        Operation* operation = flow->completions().start(completion, true);
        if (operation == nullptr) return Status::kNoMemory;
        flow->outgoing().await_all(*operation);
    }
    flow->ask_for_ack();
    return Status::kInProgress;
}

bool Flushes::all_flushed() noexcept {
    const auto is_flushed = [](Flow& flow) {
        return flow.is_flushed() && flow.pending().empty() && !flow.has_untold_loss();
    };
    if (endpoints_.all_flows(is_flushed)) return !endpoints_.handshakes().has_unstarted();
    // The flow that holds the flush up has posted since it was asked, so others may have too.
    if (endpoints_.flows().front().ask_for_ack()) ask_all();
    return false;
}

bool Flushes::all_drained() noexcept {
    return endpoints_.all_flows(
        [](const Flow& flow) { return !flow.lifecycle().is_refusing() || flow.has_drained(); });
}

Status Flushes::wait_in(Fifo<Operation>& queue, Completion* completion) noexcept {
    if (completion == nullptr) return Status::kInProgress;
    Operation* operation = operations_.start(nullptr, completion, false);
    if (operation == nullptr) return Status::kNoMemory;
    queue.push_back(*operation);
    return Status::kInProgress;
}

Status Flushes::flush_all(Completion* completion) noexcept {
    if (endpoints_.is_closing()) return Status::kInvalidState;
    if (all_flushed()) return Status::kOk;
    ask_all();
    return wait_in(waiting_, completion);
}

Status Flushes::drain(Completion* completion) noexcept {
    if (endpoints_.is_closing()) return Status::kInvalidState;
    endpoints_.drain();
    return all_drained() ? Status::kOk : wait_in(drains_, completion);
}

}  // namespace uct_ud
