#include "uct_ud/ops/completions.h"

namespace uct_ud {

void Completions::finish(Operation& operation, Status status, PostNumber post) noexcept {
    if (operation.is_transfer_) transfers_.erase(transfers_.iterator_to(operation));
    const bool follows_failure = is_error(status) && channel_.lifecycle().has_ended();
    if (behind_inbox_.empty() && !(follows_failure && channel_.receiver().has_inbox())) {
        return operations_.finish(operation, status, post);
    }
    operation.status_ = status;
    operation.post_ = post;
    behind_inbox_.push_back(operation);
}

void Completions::on_inbox_emptied() noexcept {
    while (!behind_inbox_.empty()) {
        Operation& operation = take_front(behind_inbox_);
        operations_.finish(operation, operation.status_, operation.post_);
    }
}

void Completions::finish_all(Fifo<Operation>& operations, Status status) noexcept {
    while (!operations.empty()) finish(take_front(operations), status);
}

// Without memory they finish along with the rest.
[[gnu::noinline]] void Completions::finish_repeats(Operation& operation,
                                                   std::uint32_t count) noexcept {
    Operation* const earlier = start(operation.completion_, true);
    if (earlier == nullptr) return;
    earlier->use(*operation.regions_[0]);
    earlier->is_zero_copy_ = true;
    earlier->repeats_ = static_cast<std::uint16_t>(count - 1);
    operation.repeats_ = static_cast<std::uint16_t>(operation.repeats_ - count);
    channel_.receiver().on_send_acked();
    finish(*earlier, Status::kOk);
}

[[gnu::flatten]] void Completions::on_ack() noexcept {
    if (!awaits_ack() || !channel_.lifecycle().was_established()) return;
    const Psn delivered = channel_.sender().window().delivered();
    while (awaits_ack() && !delivered.before(awaiting_ack_.front().psn_)) {
        Operation& operation = take_front(awaiting_ack_);
        if (operation.is_zero_copy_) channel_.receiver().on_send_acked();
        finish(operation, Status::kOk);
    }
    if (awaits_ack()) {
        Operation& first = awaiting_ack_.front();
        const std::uint32_t missing = first.psn_.ahead_of(delivered);
        if (missing <= first.repeats_) finish_repeats(first, first.repeats_ + 1U - missing);
    }
    channel_.wake_now();
}

void Completions::add_transfer(Operation& operation, std::uint64_t transfer) noexcept {
    operation.is_transfer_ = true;
    operation.transfer_ = transfer;
    transfers_.insert(operation);
}

Operation* Completions::take_transfer(const Completion& completion,
                                      std::uint64_t& transfer) noexcept {
    const auto found = transfers_.lower_bound(&completion);
    if (found == transfers_.end() || found->completion_ != &completion) return nullptr;
    if (found->is_segmented_) awaiting_ack_.erase(awaiting_ack_.iterator_to(*found));
    transfer = found->transfer_;
    return &*found;
}

void Completions::await_transfers(Operation& operation, std::uint64_t transfer) noexcept {
    operation.transfer_ = transfer;
    awaiting_transfers_.push_back(operation);
    channel_.wake();
}

void Completions::on_transfers_sent(std::uint64_t transfer) noexcept {
    while (!awaiting_transfers_.empty() && awaiting_transfers_.front().transfer_ <= transfer) {
        await_window(take_front(awaiting_transfers_));
    }
    on_ack();
}

Status Completions::check(Completion* completion) noexcept {
    if (completion == nullptr && !awaiting_echo_.empty()) return Status::kInProgress;
    Operation* operation = start(completion, false);
    if (operation == nullptr) return Status::kNoMemory;
    const Nanos now = channel_.port().time().read();
    channel_.peer().touch(now);
    operation->stamp_ = data_stamp(now);
    awaiting_echo_.push_back(*operation);
    channel_.lifecycle().on_ack_wanted();
    channel_.wake();
    return Status::kInProgress;
}

void Completions::on_echo(wire::Stamp echo) noexcept {
    while (!awaiting_echo_.empty() && !echo.before(awaiting_echo_.front().stamp_)) {
        Operation& check = take_front(awaiting_echo_);
        // Keepalives must not pile up for a progress call that may be hours away.
        check.completion_ == nullptr ? operations_.destroy(check) : finish(check, Status::kOk);
        channel_.liveness().on_progress();
    }
}

void Completions::refresh_checks(Nanos now) noexcept {
    for (Operation& check : awaiting_echo_) {
        if (!data_stamp(now).before(check.stamp_)) break;
        check.stamp_ = data_stamp(now);
    }
}

bool Completions::add_cancel(Completion& completion) noexcept {
    Operation* operation = operations_.start(nullptr, &completion, false);
    if (operation != nullptr) cancels_.push_back(*operation);
    return operation != nullptr;
}

bool Completions::add_close(Completion& completion) noexcept {
    assert(close_ == nullptr);
    close_ = operations_.start(nullptr, &completion, false);
    return close_ != nullptr;
}

void Completions::finish_final(Status close_status) noexcept {
    while (!cancels_.empty()) operations_.finish_now(take_front(cancels_), Status::kOk, &count_);
    if (Operation* close = std::exchange(close_, nullptr)) {
        operations_.finish_now(*close, close_status, &count_);
    }
}

// A peer that has drained has all the segments that it asked for, even behind a refused message.
void Completions::abort_sends(Status status) noexcept {
    while (awaits_ack()) {
        Operation& operation = take_front(awaiting_ack_);
        finish(operation,
               operation.is_transfer_ && status == Status::kDrained ? Status::kOk : status);
    }
}

void Completions::abort_rest(Status status) noexcept {
    finish_all(awaiting_transfers_, status);
    finish_all(awaiting_echo_, status);
}

}  // namespace uct_ud
