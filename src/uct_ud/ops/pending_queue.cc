#include "uct_ud/ops/pending_queue.h"

namespace uct_ud {
namespace {

constexpr Nanos kPendingRetry = 100 * kMicrosecond;

}  // namespace

void PendingQueue::publish() noexcept {
    using Queue = Sender::Queue;
    channel_.sender().set_queue(running_ ? Queue::kRunning
                                         : (empty() ? Queue::kEmpty : Queue::kWaiting));
    channel_.wake();
}

Status PendingQueue::call(PendingRequest& request, Status turn) noexcept {
    Status result = Status::kOk;
    channel_.scheduler().exit().call([&] { result = request.callback(request, turn); });
    return result;
}

void PendingQueue::push(PendingRequest& request) noexcept {
    requests_.push_back(request);
    publish();
}

bool PendingQueue::is_ready() const noexcept {
    return !empty() && retry_at_ == kNever && channel_.lifecycle().is_open() &&
           channel_.scheduler().callbacks_allowed() && channel_.sender().has_message_room();
}

void PendingQueue::run_first() noexcept {
    assert(is_ready());
    PendingRequest& request = take_front(requests_);
    const Psn before = channel_.sender().window().next();
    running_ = true;
    publish();
    const Status status = call(request, Status::kOk);
    running_ = false;
    if (status == Status::kNoResource || status == Status::kInProgress) {
        requests_.push_front(request);
    }
    // It had room, so it waits for something that we cannot see.
    if (status == Status::kNoResource && channel_.sender().window().next() == before) {
        retry_at_ = channel_.port().time().last() + kPendingRetry;
    }
    publish();
}

void PendingQueue::discard(Status status) noexcept {
    Requests discarded;  // a callback may queue new ones, which stay
    discarded.swap(requests_);
    publish();
    ++discards_;
    while (!discarded.empty()) static_cast<void>(call(take_front(discarded), status));
    --discards_;
    channel_.wake();  // the background thread may have found it busy under those calls
}

}  // namespace uct_ud
