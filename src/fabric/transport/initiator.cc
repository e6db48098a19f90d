#include "fabric/transport/initiator.h"

namespace uct_ud::fabric {
namespace {

/// Bounds the copies that a silent peer makes us hold.
constexpr std::size_t kBacklogForInjects = 1024;

}  // namespace

class Initiator::Operation final : public Outgoing {
  public:
    static Operation& of(Outgoing& item) noexcept { return static_cast<Operation&>(item); }

    Operation(Initiator& initiator, const Request& request, Block copy) noexcept
        : result{request.result},
          initiator_{initiator},
          context_{request.context},
          nature_{request.nature},
          flags_{request.flags},
          copy_{std::move(copy)} {
        envelope = request.envelope;
        if (request.descriptors != nullptr && envelope.payload_size() > kInjectSize) {
            descriptor = *request.descriptors;
        }
        is_offer = envelope.kind == Kind::kWrite && envelope.size > kEagerSize;
        const bool is_copied = !copy_.bytes().empty() || envelope.kind == Kind::kAtomic;
        is_copied ? payload.assign(copy_.bytes()) : payload.assign(request.payload);
    }

    void on_answered() noexcept {
        const bool is_offered_message = envelope.kind == Kind::kSend && is_offer;
        if (!is_offered_message || std::exchange(error, 0) == FI_ENOMSG) let_others_pass();
        if (is_offered_message) return is_moving() ? wait_for_match() : finish();
        initiator_.answered_.push_back(*this);
        initiator_.finish_answered();
    }

    void finish() noexcept {
        const Reporter& reporter = initiator_.services_.reporters[nature_];
        const fi_cq_tagged_entry entry{.op_context = context_, .flags = nature_};
        error == 0 ? reporter.succeed(flags_, entry) : reporter.fail(entry, {.error = error});
        free();
    }

    Buffers result;  ///< A successful answer fills it exactly.
    int error = 0;   ///< An FI_E* number.

  private:
    // The bytes of long writes land in any order, so only those to different places go together.
    [[nodiscard]] bool is_ready() const noexcept override {
        const Initiator& all = initiator_;
        const Extent& busy = all.written_;
        const bool is_apart =
            envelope.kind == Kind::kWrite && is_offer && envelope.key == busy.key &&
            (envelope.address >= busy.end || envelope.address + envelope.size <= busy.begin);
        return (all.long_writes_ == 0 || is_apart) &&
               (envelope.kind == Kind::kSend || all.unsettled_ == 0 || all.services_.closing);
    }

    // The choice is made this late so that a backlog heeds the peer's latest wish.
    void prepare() noexcept override {
        if (envelope.kind != Kind::kSend) return;
        is_offer = envelope.size > initiator_.eager_size() || has_any(flags_, FI_MATCH_COMPLETE);
        // The library's acknowledgement would do for FI_TRANSMIT_COMPLETE, but comes no sooner.
        envelope.wants_answer =
            is_offer ? initiator_.services_.orders_accesses : has_any(flags_, kNeedsPeer);
    }

    void sent() noexcept override {
        const bool is_message = envelope.kind == Kind::kSend;
        if (is_message && !envelope.wants_answer) return is_offer ? wait_for_match() : finish();
        // The library watches a peer unasked only for its acknowledgements and offers.
        if (initiator_.asked_.empty()) initiator_.outbox_.endpoint().set_expecting(true);
        initiator_.asked_.push_back(*this);
        if (!is_offer) return;
        barrier_ = is_message ? &initiator_.unsettled_ : &initiator_.long_writes_;
        const bool is_first = ++*barrier_ == 1;
        if (is_message) return;
        Extent& busy = initiator_.written_;
        busy = {envelope.key, std::min(envelope.address, is_first ? UINT64_MAX : busy.begin),
                std::max(envelope.address + envelope.size, is_first ? 0 : busy.end)};
    }

    // It may never be matched, so it must not keep later operations out.
    void wait_for_match() noexcept {
        waits_for_match_ = true;
        --initiator_.backlog_;
        initiator_.offered_.push_back(*this);
    }

    void let_others_pass() noexcept {
        if (barrier_ != nullptr && --*std::exchange(barrier_, nullptr) == 0) {
            initiator_.outbox_.pump();
        }
    }

    void transferred(Status outcome) noexcept override {
        if (envelope.kind == Kind::kRead && outcome != Status::kOk) error = access_error(outcome);
        // A peer that is closing never answers a write, and may be waiting for us likewise.
        const bool gives_up = outcome == Status::kDeclined && initiator_.services_.closing;
        if (envelope.kind == Kind::kSend || gives_up) let_others_pass();
        waits_for_match_ ? finish() : initiator_.finish_answered();
    }

    void abandon(const Failure& failure) noexcept override {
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

    void free() noexcept {
        ListLink<>::unlink();
        if (!waits_for_match_) --initiator_.backlog_;
        initiator_.services_.transfers.free(*this);
    }
    void destroy(Heap& heap) noexcept override { heap.destroy(*this); }

    Initiator& initiator_;
    void* context_;
    std::uint64_t nature_;
    std::uint64_t flags_;
    std::size_t* barrier_ = nullptr;  ///< The count by which it holds later operations up.
    bool waits_for_match_ = false;
    Block copy_;
};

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
    Heap::Ptr<Operation> operation =
        services_.heap.make<Operation>(*this, request, std::move(copy));
    ++backlog_;
    outbox_.push(*operation.release());
    return 0;
}

void Initiator::begin(const Envelope& answer) {
    require(!asked_.empty());
    Operation& operation = Operation::of(asked_.front());
    require(answer.size == (answer.code == 0 ? operation.result.size() : 0));
    operation.error = answer.code;
}

void Initiator::append(Bytes bytes) noexcept { Operation::of(asked_.front()).result.fill(bytes); }

void Initiator::complete() noexcept {
    Operation& operation = Operation::of(take_front(asked_));
    if (asked_.empty()) outbox_.endpoint().set_expecting(false);
    operation.on_answered();
}

void Initiator::on_offer(const Envelope& answer, OfferPtr& offer) {
    begin(answer);
    Operation& read = Operation::of(asked_.front());
    require(read.envelope.kind == Kind::kRead && read.error == 0);
    services_.transfers.accept(read, outbox_.endpoint(), std::move(offer), read.result.pieces());
    complete();
}

void Initiator::finish_answered() noexcept {
    while (!answered_.empty() && !answered_.front().is_moving()) {
        Operation::of(answered_.front()).finish();
    }
}

void Initiator::on_flow(const Envelope& notice) {
    require(notice.code <= static_cast<unsigned>(Flow::kPause));
    flow_ = static_cast<Flow>(notice.code);
}

void Initiator::abandon(const Failure& failure) noexcept {
    for (List<Outgoing>* operations : {&answered_, &asked_, &offered_}) {
        while (!operations->empty()) take_front(*operations).abandon(failure);
    }
    outbox_.abandon(failure);
}

}  // namespace uct_ud::fabric
