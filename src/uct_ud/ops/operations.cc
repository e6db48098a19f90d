#include "uct_ud/ops/operations.h"

namespace uct_ud {

Operation* Operations::start(OperationCount* count, Completion* completion, bool is_send) noexcept {
    Operation* operation = memory_.create(count, completion, is_send);
    if (operation != nullptr && count != nullptr) {
        ++count->open_;
        count->open_sends_ += is_send ? 1 : 0;
    }
    return operation;
}

void Operations::destroy(Operation& operation) noexcept {
    for (MemoryRegion* region : std::span{operation.regions_}.first(operation.region_count_)) {
        region->drop_user();
    }
    if (OperationCount* count = operation.count_) {
        count->open_sends_ -= operation.is_send_ ? 1 : 0;
        Channel& channel = count->channel_;
        const Lifecycle& lifecycle = channel.lifecycle();
        if (operation.is_zero_copy_ && operation.status_ == Status::kOk) {
            channel.receiver().on_send_completed();
        }
        if (--count->open_ == 0 || !lifecycle.is_open() || lifecycle.is_refusing()) channel.wake();
    }
    memory_.destroy(operation);
}

void Operations::finish(Operation& operation, Status status, PostNumber post) noexcept {
    operation.status_ = status;
    operation.post_ = post;
    if (operation.count_->draining_ > 0 || !tx_.ledger().has_finished(post)) {
        ++operation.count_->draining_;
        return draining_.push_back(operation);
    }
    done_.push_back(operation);
}

void Operations::finish_now(Operation& operation, Status status, OperationCount* count) noexcept {
    assert(operation.count_ == nullptr);
    operation.count_ = count;
    operation.status_ = status;
    if (count != nullptr) ++count->open_;
    done_.push_back(operation);
}

void Operations::take_drained() noexcept {
    while (has_draining() && tx_.ledger().has_finished(draining_.front().post_)) {
        Operation& operation = take_front(draining_);
        --operation.count_->draining_;
        done_.push_back(operation);
    }
}

// While the user keeps sending, the next send brings the signal that would otherwise cost a post.
void Operations::collect() noexcept {
    tx_.flush();
    tx_.reap();
    take_drained();
    if (!needs_signal()) return;
    if (tx_.ledger().will_finish(unsignaled_post_)) {
        unsignaled_post_ = tx_.ledger().posted();
        scheduler_.set_urgent(true);
    } else {
        static_cast<void>(tx_.await(tx_.ledger().posted()));
        take_drained();
    }
}

[[gnu::flatten]] unsigned Operations::dispatch() noexcept {
    // Only those that are done now, so that callbacks cannot keep one progress call going.
    Fifo<Operation> batch;
    batch.swap(done_);
    unsigned count = 0;
    for (; !batch.empty(); ++count) {
        Operation& operation = take_front(batch);
        Completion* completion = operation.completion_;
        const Status status = operation.status_;
        const unsigned calls = completion != nullptr ? 1U + operation.repeats_ : 0U;
        destroy(operation);
        for (unsigned call = 0; call < calls; ++call) {
            if (completion->status == Status::kOk) completion->status = status;
            if (--completion->count == 0 && completion->callback != nullptr) {
                scheduler_.exit().call([completion] { completion->callback(*completion); });
            }
        }
    }
    return count;
}

}  // namespace uct_ud
