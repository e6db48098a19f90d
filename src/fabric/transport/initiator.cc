#include "fabric/transport/initiator.h"

namespace uct_ud::fabric {
namespace {

/// Bounds the copies that a silent peer makes us hold.
constexpr std::size_t kBacklogForInjects = 1024;

}  // namespace

int Initiator::submit(const Request& request) {
    const bool injects = has_any(request.flags, FI_INJECT);
    if (backlog_ >= (injects ? kBacklogForInjects : kSendQueueSize)) return -FI_EAGAIN;
    const bool leaves_a_trace = request.envelope.kind == Kind::kSend || request.envelope.has_data;
    if (flow_ == Flow::kPause && leaves_a_trace) return -FI_EAGAIN;
    Block copy;
    if (injects || request.envelope.kind == Kind::kAtomic) {
        copy = Block{services_.heap, request.envelope.payload_size()};
        gather(request.payload, copy.bytes().data());
    }
    Operation& operation =
        *services_.heap.make<Operation>(*this, request, std::move(copy)).release();
    ++backlog_;
    held_.empty() && !must_wait(operation) ? start(operation) : held_.push_back(operation);
    return 0;
}

void Initiator::start(Operation& operation) noexcept {
    if (orders_accesses_ && operation.envelope.kind == Kind::kSend) operation.unsettle();
    outbox_.push(operation);
}

void Initiator::start_held() noexcept {
    while (!held_.empty() && !must_wait(held_.front())) start(static_cast<Operation&>(pop(held_)));
}

void Initiator::stop_ordering() noexcept {
    orders_accesses_ = false;
    start_held();
}

Initiator::Operation& Initiator::find_announced(std::uint64_t number) {
    const auto found = announced_.find(number);
    require(found != announced_.end() && !found->Link<>::is_linked());
    return *found;
}

void Initiator::on_pull(const Envelope& pull) {
    Operation& send = find_announced(pull.address);
    require(send.envelope.kind == Kind::kAnnounce && pull.size <= send.envelope.size);
    send.restart({.size = pull.size, .kind = Kind::kAnswer});
    send.payload.truncate(pull.size);
    outbox_.push(send);
}

void Initiator::on_release(const Envelope& release) {
    Operation& send = find_announced(release.address);
    send.settle();
    send.answered(0);
    start_held();
}

void Initiator::on_unmatched(const Envelope& notice) {
    find_announced(notice.key).settle();
    start_held();
}

void Initiator::on_flow(const Envelope& notice) {
    require(notice.code <= static_cast<unsigned>(Flow::kPause));
    flow_ = static_cast<Flow>(notice.code);
}

void Initiator::abandon(const Failure& failure) noexcept {
    while (!announced_.empty()) announced_.begin()->abandon(failure);
    while (!held_.empty()) pop(held_).abandon(failure);
}

Initiator::Operation::Operation(Initiator& initiator, const Request& request, Block copy) noexcept
    : initiator_{initiator},
      context_{request.context},
      nature_{request.nature},
      flags_{request.flags},
      copy_{std::move(copy)},
      result_{request.result} {
    envelope = request.envelope;
    // The library's acknowledgement would do for FI_TRANSMIT_COMPLETE, but comes no sooner.
    if (envelope.kind == Kind::kSend) envelope.wants_answer = has_any(flags_, kNeedsPeer);
    copy_.bytes().empty() ? payload.assign(request.payload) : payload.assign(copy_.bytes());
}

// The choice is made this late so that a backlog heeds the peer's latest wish.
void Initiator::Operation::prepare() noexcept {
    if (started || envelope.kind != Kind::kSend) return;
    const std::size_t eager_size = initiator_.flow_ == Flow::kOpen ? kEagerSize : kInjectSize;
    if (envelope.size <= eager_size && !has_any(flags_, FI_MATCH_COMPLETE)) return;
    envelope.kind = Kind::kAnnounce;
    envelope.wants_answer = is_unsettled_;
    envelope.address = number_ = ++initiator_.last_number_;
    initiator_.announced_.push_back(*this);
    // It may never be matched, so it must not keep later operations out.
    --initiator_.backlog_;
}

void Initiator::Operation::unsettle() noexcept {
    is_unsettled_ = true;
    ++initiator_.unsettled_;
}

void Initiator::Operation::settle() noexcept {
    if (std::exchange(is_unsettled_, false)) --initiator_.unsettled_;
}

void Initiator::Operation::sent() noexcept {
    if (envelope.kind == Kind::kAnnounce) return;
    Initiator& initiator = initiator_;
    settle();
    if (envelope.kind == Kind::kSend && !envelope.wants_answer) {
        answered(0);
    } else if (number_ == 0) {
        initiator.questions_.push(*this);
    }
    if (!initiator.held_.empty()) initiator.start_held();
}

void Initiator::Operation::answered(int error) noexcept {
    const Reporter& reporter = initiator_.services_.reporters[nature_];
    const fi_cq_tagged_entry entry{.op_context = context_, .flags = nature_};
    error == 0 ? reporter.succeed(flags_, entry) : reporter.fail(entry, {.error = error});
    free();
}

void Initiator::Operation::abandon(const Failure& failure) noexcept {
    const Reporter& reporter = initiator_.services_.reporters[nature_];
    if (has_any(flags_, FI_COMPLETION) || reporter.can_tell(context_)) {
        reporter.fail({.op_context = context_, .flags = nature_}, failure);
        initiator_.reported_failure_ = true;
    } else {
        reporter.count(Counter::kErrors);
        initiator_.failed_silently_ = true;
    }
    free();
}

void Initiator::Operation::free() noexcept {
    if (number_ != 0) {
        initiator_.announced_.erase(initiator_.announced_.iterator_to(*this));
    } else {
        --initiator_.backlog_;
    }
    initiator_.services_.heap.destroy(*this);
}

}  // namespace uct_ud::fabric
