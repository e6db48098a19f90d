// The unfinished operations of one UCT endpoint.
#pragma once

#include <uct/api/uct.h>

#include "uct_ud/completion.h"
#include "ucx/agenda.h"

namespace uct_ud::ucx {

/// Stands for a uct_completion_t in the library, which may hold it longer than its endpoint lives.
class Operation : public Completion, public ListLink<> {
  public:
    enum Kind : std::uint8_t {
        kMemory,  ///< Uses a buffer of the user's.
        kFlush,   ///< Fails if an earlier one has.
        kOther,
    };

  private:
    friend class Completions;
    friend class OperationPool;

    uct_completion_t* user_ = nullptr;
    class Completions* list_ = nullptr;
    class OperationPool* pool_ = nullptr;
    Kind kind_ = kOther;
    int calls_ = 0;  ///< That it stands for.
};

/// Must outlive the library's interface.
class OperationPool {
  public:
    explicit OperationPool(Agenda& agenda) noexcept : agenda_{agenda} {}
    ~OperationPool() { free_.clear_and_dispose(std::default_delete<Operation>{}); }

    /// The next that take() will return. Null if there is no memory.
    Operation* peek() noexcept;
    Operation& take() noexcept;
    [[nodiscard]] Agenda& agenda() const noexcept { return agenda_; }
    void put(Operation& operation) noexcept { free_.push_front(operation); }

  private:
    static void on_complete(Completion& completion) noexcept;

    Agenda& agenda_;
    List<Operation> free_;
};

/// Completes operations in the order of their start, as soon as the library does, so that a reply
/// never overtakes the completion of its request. In the background it schedules `owner` instead.
class Completions {
  public:
    Completions(OperationPool& pool, Task& owner) noexcept : pool_{pool}, owner_{owner} {}

    [[nodiscard]] bool empty() const noexcept { return started_.empty(); }

    /// Calls `start(Completion*)`, and tracks the operation if that returns kInProgress.
    template <class Start>
    Status track(uct_completion_t* user, Operation::Kind kind, Start start) noexcept {
        Operation* next = pool_.peek();
        if (next == nullptr) return Status::kNoMemory;
        const Status status = start(static_cast<Completion*>(next));
        if (status == Status::kInProgress) add(user, kind);
        return status;
    }
    /// track() for a send from user memory. The fragments of one message share an operation.
    template <class Start>
    Status track_send(uct_completion_t* user, Start start) noexcept {
        Operation* last = empty() ? nullptr : &started_.back();
        const bool repeats = last != nullptr && last->user_ == user &&
                             last->kind_ == Operation::kMemory && last->count > 0 &&
                             last->calls_ < kMostCalls;
        Operation* next = repeats ? last : pool_.peek();
        if (next == nullptr) return Status::kNoMemory;
        const Status status = start(static_cast<Completion*>(next));
        if (status != Status::kInProgress) return status;
        if (!repeats) return add(user, Operation::kMemory), status;
        ++last->count;
        ++last->calls_;
        return status;
    }
    /// Ends a tracked operation that the library does not hold. The user is called by `owner`.
    void fail(Completion& tracked, Status status) noexcept;
    /// Makes `user` wait for all that has started, as well as for the part of its call that has
    /// returned `so_far`. Returns the status of the whole call.
    Status add_barrier(uct_completion_t* user, Operation::Kind kind, Status so_far) noexcept;

    /// Calls the user for those that have ended. Returns whether there were any.
    bool finish_ended() noexcept;
    /// Whether the device may still read or write a buffer of the user's.
    [[nodiscard]] bool holds_user_memory() const noexcept;
    /// From now on `owner` is scheduled whenever one ends.
    void await() noexcept { is_awaited_ = true; }
    /// Whether the library has failed any so far.
    [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
    /// Calls the user for all, with UCS_ERR_CANCELED for those that have not ended.
    void abandon() noexcept;

  private:
    friend class OperationPool;

    /// Bounded, as a user may keep one completion going and watch its count.
    static constexpr int kMostCalls = 32;

    void add(uct_completion_t* user, Operation::Kind kind) noexcept;
    void finish_first() noexcept;

    OperationPool& pool_;
    Task& owner_;
    List<Operation> started_;
    ucs_status_t reported_ = UCS_OK;  ///< The first error that an operation has finished with.
    bool has_failed_ = false;
    bool is_awaited_ = false;
};

}  // namespace uct_ud::ucx
