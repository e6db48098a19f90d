// Calls that returned kInProgress, on their way to their completion.
#pragma once

#include <array>

#include "common/recycler.h"
#include "uct_ud/core/transmitter.h"
#include "uct_ud/memory/memory_region.h"

namespace uct_ud {

struct Flow;

struct Operation : QueueLink {
    Operation(Flow* its_flow, Completion* its_completion, bool for_flush) noexcept
        : flow{its_flow}, completion{its_completion}, counts_for_flush{for_flush} {}

    Flow* flow;  ///< Null for a flush of the interface.
    Completion* completion;
    Status status = Status::kOk;
    bool counts_for_flush;
    Psn psn;                     ///< It waits for all packets before this one,
    std::uint64_t transfer = 0;  ///< for all transfers before this one,
    wire::Stamp stamp;           ///< for an echo of at least this,
    PostNumber post;             ///< or for the device to finish this post.
    std::array<MemoryRegion*, kMaxPieces - 1> regions{};
};

/// An operation that is over waits here for the device to let go of what its flow has dropped,
/// and then for the user's progress call. Those of one flow keep their order.
class Operations {
  public:
    explicit Operations(Transmitter& tx) noexcept : tx_{tx} {}

    /// Null if there is no memory.
    [[nodiscard]] Operation* start(Flow* flow, Completion* completion,
                                   bool counts_for_flush) noexcept;
    /// Takes back a start(), without a completion.
    void discard(Operation& operation) noexcept;
    void finish(Operation& operation, Status status) noexcept;
    void finish_all(Fifo<Operation>& operations, Status status) noexcept;
    /// For one that was started without its flow, to wait for all others. From now until its
    /// completion it counts as the flow's.
    void finish_last(Flow& flow, Operation& operation, Status status) noexcept;

    /// Finds those that the device has let go of.
    void collect() noexcept;
    /// Whether the next of those needs another signaled post.
    [[nodiscard]] bool needs_signal() const noexcept {
        return has_draining() && !tx_.ledger().will_finish(draining_.front().post);
    }
    /// Runs their completions, and returns how many.
    unsigned dispatch() noexcept;

    [[nodiscard]] bool has_draining() const noexcept { return !draining_.empty(); }
    [[nodiscard]] bool has_done() const noexcept { return !done_.empty(); }
    [[nodiscard]] bool has_several_done() const noexcept {
        return has_done() && &done_.front() != &done_.back();
    }

  private:
    static constexpr std::size_t kCached = 8192;

    Transmitter& tx_;
    Fifo<Operation> draining_;
    Fifo<Operation> done_;
    Recycler<Operation> memory_{kCached};
};

}  // namespace uct_ud
