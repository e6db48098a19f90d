#include "ucx/completions.h"

#include <algorithm>
#include <new>

#include "ucx/status.h"

namespace uct_ud::ucx {

Operation* OperationPool::peek() noexcept {
    if (free_.empty()) [[unlikely]] {
        auto* operation = new (std::nothrow) Operation;
        if (operation == nullptr) return nullptr;
        operation->pool_ = this;
        free_.push_front(*operation);
    }
    static_cast<Completion&>(free_.front()) = {.callback = on_complete};
    return &free_.front();
}

Operation& OperationPool::take() noexcept {
    Operation& operation = free_.front();
    free_.pop_front();
    return operation;
}

void OperationPool::on_complete(Completion& completion) noexcept {
    auto& operation = static_cast<Operation&>(completion);
    Completions* list = operation.list_;
    if (list == nullptr) return operation.pool_->put(operation);
    if (operation.status != Status::kOk) list->has_failed_ = true;
    Agenda& agenda = operation.pool_->agenda_;
    if (agenda.in_background() || list->is_awaited_) agenda.schedule(list->owner_);
    if (!agenda.in_background()) list->finish_ended();
}

void Completions::add(uct_completion_t* user, Operation::Kind kind) noexcept {
    Operation& operation = pool_.take();
    operation.list_ = this;
    operation.user_ = user;
    operation.calls_ = 1;
    operation.kind_ = kind;
    started_.push_back(operation);
}

void Completions::fail(Completion& tracked, Status status) noexcept {
    tracked.count = 0;
    tracked.status = status;
    has_failed_ = true;
    pool_.agenda().schedule(owner_);
}

Status Completions::add_barrier(uct_completion_t* user, Operation::Kind kind,
                                Status so_far) noexcept {
    if (empty() || (so_far != Status::kOk && so_far != Status::kInProgress)) return so_far;
    if (user == nullptr) return Status::kInProgress;
    const Status status =
        track(user, kind, [](Completion* ended) { return ended->count = 0, Status::kInProgress; });
    if (so_far == Status::kOk) return status;
    is_error(status) ? uct_completion_update_status(user, to_ucs(status)) : void(++user->count);
    return so_far;
}

void Completions::finish_first() noexcept {
    Operation& operation = started_.front();
    started_.pop_front();
    uct_completion_t* user = operation.user_;
    const bool ended = operation.count == 0;
    ucs_status_t status = ended ? to_ucs(operation.status) : UCS_ERR_CANCELED;
    if (reported_ == UCS_OK) reported_ = status;
    if (operation.kind_ == Operation::kFlush) status = reported_;
    operation.list_ = nullptr;
    const int calls = user != nullptr ? operation.calls_ : 0;
    if (ended) pool_.put(operation);
    for (int call = 0; call < calls; ++call) {
        uct_completion_update_status(user, status);
        if (--user->count == 0) user->func(user);
    }
}

bool Completions::finish_ended() noexcept {
    bool any = false;
    for (; !empty() && started_.front().count == 0; any = true) finish_first();
    return any;
}

bool Completions::holds_user_memory() const noexcept {
    return std::any_of(started_.begin(), started_.end(), [](const Operation& operation) {
        return operation.kind_ == Operation::kMemory && operation.count > 0;
    });
}

void Completions::abandon() noexcept {
    while (!empty()) finish_first();
}

}  // namespace uct_ud::ucx
