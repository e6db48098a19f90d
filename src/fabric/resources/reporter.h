// Where each kind of an endpoint's operations is reported.
#pragma once

#include <array>
#include <bit>

#include "fabric/resources/completion_queue.h"
#include "fabric/resources/counter.h"

namespace uct_ud::fabric {

/// Reports one kind of operation, to a queue and a counter that may each be absent.
struct Reporter {
    /// Counts it, and queues it too if `flags` has FI_COMPLETION.
    void succeed(std::uint64_t flags, const fi_cq_tagged_entry& entry,
                 fi_addr_t source = FI_ADDR_NOTAVAIL) const noexcept {
        if (has_any(flags, FI_COMPLETION) && queue != nullptr) queue->succeed(entry, source);
        count(Counter::kSuccesses);
    }
    void fail(const fi_cq_tagged_entry& entry, const Failure& failure) const noexcept {
        if (queue != nullptr) queue->fail(entry, failure);
        count(Counter::kErrors);
    }
    void count(Counter::Outcome outcome) const noexcept {
        if (counter != nullptr) counter->count(outcome);
    }
    /// For an entry that is no transfer.
    [[nodiscard]] Reporter uncounted() const noexcept { return {queue, nullptr, needs_context}; }
    /// Whether the program would learn of a failure with this context.
    [[nodiscard]] bool can_tell(const void* context) const noexcept {
        return queue != nullptr ? context != nullptr || !needs_context : counter != nullptr;
    }
    void wake_sleepers() const noexcept {
        if (queue != nullptr) queue->notify();
        if (counter != nullptr) counter->notify();
    }

    CompletionQueue* queue = nullptr;
    Counter* counter = nullptr;
    bool needs_context = false;  ///< The program would crash on an error entry without one.
};

/// A Reporter for each of the flags in kEvents.
class Reporters {
  public:
    static constexpr std::uint64_t kOutgoing = FI_SEND | FI_READ | FI_WRITE;
    static constexpr std::uint64_t kIncoming = FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;
    static constexpr std::uint64_t kEvents = kOutgoing | kIncoming;

    explicit Reporters(bool needs_context) noexcept {
        reporters_.fill({.needs_context = needs_context});
    }

    /// Requires that `flags` has exactly one of kEvents.
    [[nodiscard]] const Reporter& operator[](std::uint64_t flags) const noexcept {
        return reporters_[static_cast<std::size_t>(std::countr_zero(flags & kEvents) - kFirst)];
    }

    void wake_sleepers() const noexcept {
        for (const Reporter& reporter : reporters_) reporter.wake_sleepers();
    }

    template <class Visit>
    void for_each(std::uint64_t events, Visit visit) {
        for (std::size_t i = 0; i < reporters_.size(); ++i) {
            if (has_any(events >> kFirst >> i, 1)) visit(reporters_[i]);
        }
    }

  private:
    static constexpr int kFirst = std::countr_zero(kEvents);
    static_assert(kEvents >> kFirst == 0b11'1111, "the flags are neighbours");

    std::array<Reporter, 6> reporters_;
};

}  // namespace uct_ud::fabric
