#include "uct_ud/core/operation.h"

#include "uct_ud/core/engine.h"

namespace uct_ud {

Operation* Operations::start(Flow* flow, Completion* completion, bool counts_for_flush) noexcept {
    Operation* operation = memory_.create(flow, completion, counts_for_flush);
    if (operation == nullptr) return nullptr;
    if (flow != nullptr) {
        ++flow->open_operations;
        flow->open_sends += counts_for_flush ? 1 : 0;
    }
    return operation;
}

void Operations::discard(Operation& operation) noexcept {
    for (MemoryRegion* region : operation.regions) {
        if (region == nullptr) break;
        --region->users;
    }
    if (Flow* flow = operation.flow) {
        flow->open_sends -= operation.counts_for_flush ? 1 : 0;
        if (--flow->open_operations == 0 || flow->connection.failed() ||
            flow->connection.closed()) {
            wake(*flow);
        }
    }
    memory_.destroy(operation);
}

void Operations::finish(Operation& operation, Status status) noexcept {
    operation.status = status;
    if (Flow* flow = operation.flow) {
        operation.post = flow->window.last_held_post();
        if (flow->draining_operations > 0 || !tx_.ledger().has_finished(operation.post)) {
            ++flow->draining_operations;
            return draining_.push_back(operation);
        }
    }
    done_.push_back(operation);
}

void Operations::finish_all(Fifo<Operation>& operations, Status status) noexcept {
    while (!operations.empty()) finish(take_front(operations), status);
}

void Operations::finish_last(Flow& flow, Operation& operation, Status status) noexcept {
    operation.flow = &flow;
    operation.status = status;
    ++flow.open_operations;
    done_.push_back(operation);
}

void Operations::collect() noexcept {
    while (!draining_.empty() && tx_.ledger().has_finished(draining_.front().post)) {
        Operation& operation = take_front(draining_);
        --operation.flow->draining_operations;
        done_.push_back(operation);
    }
}

[[gnu::flatten]] unsigned Operations::dispatch() noexcept {
    // Only those that are done now, so that callbacks cannot keep one progress call going.
    Fifo<Operation> batch;
    batch.swap(done_);
    unsigned count = 0;
    for (; !batch.empty(); ++count) {
        Operation& operation = take_front(batch);
        Completion* completion = operation.completion;
        const Status status = operation.status;
        discard(operation);
        if (completion == nullptr) continue;
        if (completion->status == Status::kOk) completion->status = status;
        if (--completion->count == 0 && completion->callback != nullptr) {
            completion->callback(*completion);
        }
    }
    return count;
}

}  // namespace uct_ud
