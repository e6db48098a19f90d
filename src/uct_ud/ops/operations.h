// Calls that returned kInProgress, on their way to their completion.
#pragma once

#include <array>
#include <boost/intrusive/set.hpp>

#include "common/recycler.h"
#include "uct_ud/channel/channel.h"
#include "uct_ud/memory/memory_region.h"

namespace uct_ud {

/// Counts the operations of one flow from their start to their completion.
class OperationCount {
  public:
    explicit OperationCount(Channel& channel) noexcept : channel_{channel} {}

    [[nodiscard]] std::size_t open() const noexcept { return open_; }
    /// Those that a flush waits for.
    [[nodiscard]] std::size_t open_sends() const noexcept { return open_sends_; }
    /// Those that wait only for the device.
    [[nodiscard]] std::size_t draining() const noexcept { return draining_; }

  private:
    friend class Operations;

    Channel& channel_;
    std::size_t open_ = 0;
    std::size_t open_sends_ = 0;
    std::size_t draining_ = 0;
};

/// Links that cost an operation nothing until they are used.
using UncheckedLink = boost::intrusive::link_mode<boost::intrusive::normal_link>;

/// Its list and set hooks are for Completions.
class Operation
    : public QueueLink,
      public boost::intrusive::list_base_hook<UncheckedLink>,
      public boost::intrusive::set_base_hook<UncheckedLink, boost::intrusive::optimize_size<true>> {
  public:
    Operation(OperationCount* count, Completion* completion, bool is_send) noexcept
        : count_{count}, completion_{completion}, is_send_{is_send} {}

    /// The region cannot be deregistered before the completion.
    void use(MemoryRegion& region) noexcept {
        region.add_user();
        regions_[region_count_++] = &region;
    }
    /// use(), unless it uses `region` already. False if it can hold no further region.
    [[nodiscard]] bool try_use(MemoryRegion& region) noexcept {
        const auto used = std::span{regions_}.first(region_count_);
        if (std::ranges::find(used, &region) != used.end()) return true;
        if (used.size() == regions_.size()) return false;
        use(region);
        return true;
    }
    [[nodiscard]] const Completion* completion() const noexcept { return completion_; }

  private:
    friend class Operations;
    friend class Completions;

    OperationCount* count_;  ///< Null while it belongs to no flow.
    Completion* completion_;
    Status status_ = Status::kOk;
    bool is_send_;
    bool is_transfer_ = false;   ///< It is `transfer_` itself,
    bool is_segmented_ = false;  ///< whose last segment has been made.
    bool is_zero_copy_ = false;  ///< It is a message, and has a completion.
    std::uint8_t region_count_ = 0;
    std::uint16_t repeats_ = 0;   ///< It also stands for this many like it, in the packets before.
    Psn psn_;                     ///< It waits for all packets before this one,
    wire::Stamp stamp_;           ///< for an echo of at least this,
    std::uint64_t transfer_ = 0;  ///< for all transfers before this one,
    PostNumber post_;             ///< or for the device to finish this post.
    std::array<MemoryRegion*, kMaxPieces - 1> regions_;
};

/// An operation that is over waits here for the device to let go of what its flow has dropped,
/// and then for the user's progress call. Those of one flow keep their order.
class Operations {
  public:
    Operations(Transmitter& tx, Scheduler& scheduler) noexcept : tx_{tx}, scheduler_{scheduler} {}

    /// Null if there is no memory.
    [[nodiscard]] Operation* start(OperationCount* count, Completion* completion,
                                   bool is_send) noexcept;
    /// Its completion runs once `post` has finished.
    void finish(Operation& operation, Status status, PostNumber post) noexcept;
    /// For one that belongs to no flow. With `count`, it is that flow's until its completion.
    void finish_now(Operation& operation, Status status, OperationCount* count = nullptr) noexcept;
    /// Ends it without its completion.
    void destroy(Operation& operation) noexcept;

    /// Finds those that the device has let go of, and has it signal the others.
    void collect() noexcept;
    /// Whether the next of those that wait for the device needs another signaled post.
    [[nodiscard]] bool needs_signal() const noexcept {
        return has_draining() && !tx_.ledger().will_finish(draining_.front().post_);
    }
    /// Runs the completions that are ready, and returns how many.
    unsigned dispatch() noexcept;

    [[nodiscard]] bool has_draining() const noexcept { return !draining_.empty(); }
    [[nodiscard]] bool has_done() const noexcept { return !done_.empty(); }
    [[nodiscard]] bool has_several_done() const noexcept {
        return has_done() && &done_.front() != &done_.back();
    }

  private:
    static constexpr std::size_t kCached = 8192;

    void take_drained() noexcept;

    Transmitter& tx_;
    Scheduler& scheduler_;
    Fifo<Operation> draining_;
    Fifo<Operation> done_;
    PostNumber unsignaled_post_ =
        tx_.ledger().posted();  ///< The latest that was waited a call for.
    Recycler<Operation> memory_{kCached};
};

}  // namespace uct_ud
