#include "fabric/transport/target.h"

namespace uct_ud::fabric {
namespace {

AtomicForm form_of(const Envelope& request) noexcept {
    if (!request.wants_answer) return AtomicForm::kPlain;
    return request.atomic().compares() ? AtomicForm::kCompare : AtomicForm::kFetch;
}

std::uint64_t rights_for(const Envelope& request) noexcept {
    if (request.kind == Kind::kRead) return FI_REMOTE_READ;
    if (request.kind == Kind::kWrite) return FI_REMOTE_WRITE;
    return (request.wants_answer ? FI_REMOTE_READ : 0) |
           (request.atomic().op != FI_ATOMIC_READ ? FI_REMOTE_WRITE : 0);
}

Block copy_of(Heap& heap, Bytes bytes) {
    Block copy{heap, bytes.size()};
    copy_memory(copy.bytes().data(), bytes.data(), bytes.size());
    return copy;
}

}  // namespace

class Target::Answer final : public Outgoing {
  public:
    Answer(Target& target, Grant source, Block copy) noexcept
        : target_{target}, source_{std::move(source)}, copy_{std::move(copy)} {
        payload.assign(source_.region ? source_.bytes : copy_.bytes());
        envelope = {.size = payload.size(), .kind = Kind::kAnswer};
    }

  private:
    void prepare() noexcept override {
        const auto error = static_cast<std::uint16_t>(source_.error());
        if (error == 0) return;
        source_ = {};
        restart({.kind = started ? Kind::kAbort : Kind::kAnswer, .code = error});
    }
    void sent() noexcept override {
        // Only now may the program take the count as leave to change those bytes.
        if (source_.region) target_.services_.reporters[FI_REMOTE_READ].count(Counter::kSuccesses);
        abandon({});
    }
    void abandon(const Failure& /*failure*/) noexcept override {
        --target_.unsent_answers_;
        target_.services_.heap.destroy(*this);
    }

    Target& target_;
    Grant source_;
    Block copy_;
};

void Target::begin(const Envelope& request) {
    if (request.kind == Kind::kAtomic) {
        const std::size_t element = request.atomic().element_size(form_of(request));
        require(element != 0 && request.size <= kMaxAtomicSize && request.size % element == 0);
        operands_ = Block{services_.heap, request.payload_size()};
    }
    request_ = request;
    received_ = 0;
    grant_ =
        services_.regions.grant(request.key, request.address, request.size, rights_for(request));
}

void Target::append(Bytes bytes) noexcept {
    if (grant_.error() != 0) return;
    const std::span to = request_.kind == Kind::kAtomic ? operands_.bytes() : grant_.bytes;
    copy_memory(to.data() + received_, bytes.data(), bytes.size());
    received_ += bytes.size();
}

void Target::complete() {
    if (const int error = grant_.error()) {
        answer({.refusal = error}, {});
    } else if (request_.kind == Kind::kWrite) {
        report(FI_RMA, FI_REMOTE_WRITE);
        confirm();
    } else {
        request_.kind == Kind::kRead ? complete_read() : complete_atomic();
    }
    grant_ = {};
    operands_ = {};
}

void Target::complete_read() {
    if (request_.size > kMaxAtomicSize) return answer(grant_, {});
    // A copy, as the answer may still be waiting when a later write arrives.
    answer({}, copy_of(services_.heap, grant_.bytes));
    services_.reporters[FI_REMOTE_READ].count(Counter::kSuccesses);
}

void Target::complete_atomic() {
    Block old_values = request_.wants_answer ? copy_of(services_.heap, grant_.bytes) : Block{};
    request_.atomic().apply(grant_.bytes, operands_.bytes().data());
    report(FI_ATOMIC, request_.wants_answer ? FI_REMOTE_READ : FI_REMOTE_WRITE);
    answer({}, std::move(old_values));
}

void Target::report(std::uint64_t nature, std::uint64_t event) const noexcept {
    const Reporter& reporter = services_.reporters[event];
    if (request_.has_data) {
        reporter.succeed(FI_COMPLETION,
                         {.flags = nature | event | FI_REMOTE_CQ_DATA,
                          .len = request_.size,
                          .data = request_.data},
                         services_.matcher.index_of(peer_));
    } else {
        reporter.count(Counter::kSuccesses);
    }
    Counter* writes = grant_.region->writes;
    if (writes != nullptr && has_any(rights_for(request_), FI_REMOTE_WRITE)) {
        writes->count(Counter::kSuccesses);
    }
}

[[gnu::noinline]] void Target::answer(Grant source, Block copy) {
    require(unsent_answers_ < kSendQueueSize);
    Answer& made =
        *services_.heap.make<Answer>(*this, std::move(source), std::move(copy)).release();
    ++unsent_answers_;
    outbox_.push(made);
}

}  // namespace uct_ud::fabric
