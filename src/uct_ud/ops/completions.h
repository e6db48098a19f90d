// What each operation of one flow waits for.
#pragma once

#include "uct_ud/channel/channel.h"
#include "uct_ud/ops/operations.h"

namespace uct_ud {

class Completions {
  public:
    Completions(Channel& channel, Operations& operations) noexcept
        : channel_{channel}, operations_{operations}, count_{channel} {}

    [[nodiscard]] const OperationCount& count() const noexcept { return count_; }

    /// Null if there is no memory. A flush waits for those with `is_send`.
    [[nodiscard]] Operation* start(Completion* completion, bool is_send) noexcept {
        return operations_.start(&count_, completion, is_send);
    }
    /// The operation is our large message `transfer`, which take_transfer() can find.
    void add_transfer(Operation& operation, std::uint64_t transfer) noexcept;
    /// The oldest unfinished one that reports to `completion`, or null; sets its `transfer`. It no
    /// longer waits for anything, and is the caller's to finish.
    [[nodiscard]] Operation* take_transfer(const Completion& completion,
                                           std::uint64_t& transfer) noexcept;

    void finish(Operation& operation, Status status) noexcept {
        finish(operation, status, channel_.sender().window().last_held_post());
    }
    /// For one whose packets have not all been dropped, and may be on the device.
    void finish_after_posts(Operation& operation, Status status) noexcept {
        finish(operation, status, channel_.port().tx().ledger().posted());
    }
    /// Those that a failure has ended come after the messages that arrived before it.
    void on_inbox_emptied() noexcept;

    /// The operation is over when the peer has delivered all that is in the window now.
    void await_window(Operation& operation) noexcept {
        operation.psn_ = channel_.sender().window().next();
        awaiting_ack_.push_back(operation);
        if (channel_.is_routine()) channel_.wake();
    }
    /// await_window(), including the packet that is about to enter the window.
    void await_next_packet(Operation& operation) noexcept {
        await_window(operation);
        operation.psn_ = operation.psn_.next();
        operation.is_zero_copy_ = operation.completion_ != nullptr;
    }
    /// Has the operation of the last packet stand for the next too, if it is a message with this
    /// completion and only this region. So the pieces of one buffer cost one operation.
    [[nodiscard]] bool repeat_last(const Completion* completion,
                                   const MemoryRegion* region) noexcept {
        if (!awaits_ack()) return false;
        Operation& last = awaiting_ack_.back();
        if (last.completion_ != completion || !last.is_zero_copy_ || last.region_count_ != 1 ||
            last.regions_[0] != region || last.psn_ != channel_.sender().window().next() ||
            last.repeats_ == wire::kMaxSpan) {
            return false;
        }
        last.psn_ = last.psn_.next();
        ++last.repeats_;
        return true;
    }
    /// await_window() for a large message that has all its segments in the window.
    void await_segments(Operation& operation) noexcept {
        operation.is_segmented_ = true;
        await_window(operation);
    }
    /// Those that wait for the window also wait for what has entered it since.
    void extend_to_window() noexcept {
        for (Operation& operation : awaiting_ack_) {
            operation.psn_ = channel_.sender().window().next();
        }
    }
    [[nodiscard]] bool awaits_ack() const noexcept {
        return awaiting_ack_.begin() != awaiting_ack_.end();
    }
    void on_ack() noexcept;

    /// await_window(), once the transfers before `transfer` have all their packets in the window.
    void await_transfers(Operation& operation, std::uint64_t transfer) noexcept;
    /// The transfers before `transfer` have all their packets in the window.
    void on_transfers_sent(std::uint64_t transfer) noexcept;
    void on_transfers_withdrawn() noexcept { finish_all(awaiting_transfers_, Status::kCanceled); }

    /// Asks the peer for a sign of life.
    Status check(Completion* completion) noexcept;
    void on_echo(wire::Stamp echo) noexcept;
    /// After a very long pause the stamp of a check would look like one that is still to come.
    void refresh_checks(Nanos now) noexcept;
    void cancel_checks() noexcept { finish_all(awaiting_echo_, Status::kCanceled); }

    /// The completions of cancel() and close() come after all else. False if there is no memory.
    [[nodiscard]] bool add_cancel(Completion& completion) noexcept;
    [[nodiscard]] bool add_close(Completion& completion) noexcept;
    [[nodiscard]] bool has_final() const noexcept { return !cancels_.empty() || close_ != nullptr; }
    void finish_final(Status close_status) noexcept;

    /// Ends those that wait for a packet, and later those that wait behind the transfers.
    void abort_sends(Status status) noexcept;
    void abort_rest(Status status) noexcept;

    [[nodiscard]] Liveness::Wait wait() const noexcept {
        return awaiting_echo_.empty() ? Liveness::Wait::kNothing : Liveness::Wait::kAnswer;
    }
    /// Whether the completion of an accepted offer may still have to run.
    [[nodiscard]] bool has_open_receives() const noexcept {
        return count_.open() > count_.open_sends() + awaiting_echo_.size();
    }
    [[nodiscard]] bool is_idle() const noexcept { return count_.open() == 0 && !has_final(); }

  private:
    struct CompletionOf {
        using type = const Completion*;  // NOLINT(readability-identifier-naming): Boost's name
        type operator()(const Operation& operation) const noexcept {
            return operation.completion();
        }
    };
    using Uncounted = boost::intrusive::constant_time_size<false>;

    void finish(Operation& operation, Status status, PostNumber post) noexcept;
    void finish_repeats(Operation& operation, std::uint32_t count) noexcept;
    void finish_all(Fifo<Operation>& operations, Status status) noexcept;

    boost::intrusive::list<Operation, Uncounted> awaiting_ack_;
    Channel& channel_;
    Operations& operations_;
    OperationCount count_;
    boost::intrusive::multiset<Operation, boost::intrusive::key_of_value<CompletionOf>, Uncounted>
        transfers_;
    Fifo<Operation> awaiting_transfers_;
    Fifo<Operation> awaiting_echo_;
    Fifo<Operation> behind_inbox_;
    Fifo<Operation> cancels_;
    Operation* close_ = nullptr;
};

}  // namespace uct_ud
