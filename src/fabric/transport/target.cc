#include "fabric/transport/target.h"

namespace uct_ud::fabric {
namespace {

/// A long read ends at its initiator before it does here.
constexpr std::size_t kMostAccesses = 2 * kSendQueueSize;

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

/// The bytes that are copied for the answer, which may still be waiting when a later write arrives.
std::size_t snapshot_size(const Envelope& request) noexcept {
    const bool fetches =
        request.kind == Kind::kRead || (request.kind == Kind::kAtomic && request.wants_answer);
    return fetches && request.size <= kMaxAtomicSize ? request.size : 0;
}

}  // namespace

/// A request, and then its answer. Until it is carried out, `payload` is where its own goes.
class Target::Access final : public Outgoing {
  public:
    Access(Target& target, const Envelope& request, Block room) noexcept
        : target_{target}, request_{request}, room_{std::move(room)} {
        ++target_.accesses_;
        if (request.kind == Kind::kSend) return;
        grant = services().regions.grant(request.key, request.address, request.size,
                                         rights_for(request));
        region = grant.region.get();
        payload.assign(request.kind == Kind::kAtomic ? operands() : grant.bytes);
    }

    void carry_out() noexcept {
        const int error = grant.error();
        if (error != 0 || request_.kind == Kind::kSend) return answer({}, error);
        if (request_.kind == Kind::kRead && request_.size > kMaxAtomicSize) {
            return answer(grant.bytes, 0);
        }
        const std::span snapshot = room_.bytes().first(snapshot_size(request_));
        copy_bytes(snapshot.data(), grant.bytes.first(snapshot.size()));
        if (request_.kind == Kind::kAtomic) request_.atomic().apply(grant.bytes, operands().data());
        report();
        grant = {};
        answer(snapshot, 0);
    }

    void abandon(const Failure& /*failure*/) noexcept override {
        ListLink<>::unlink();
        --target_.accesses_;
        services().transfers.free(*this);
    }

    Grant grant;

  private:
    [[nodiscard]] const Services& services() const noexcept { return target_.services_; }
    [[nodiscard]] std::span<std::byte> operands() const noexcept {
        return room_.bytes().subspan(snapshot_size(request_));
    }

    void answer(std::span<std::byte> bytes, int error) noexcept {
        if (error != 0) grant = {};
        payload.assign(bytes);
        envelope = {
            .size = bytes.size(), .kind = Kind::kAnswer, .code = static_cast<std::uint16_t>(error)};
        is_offer = bytes.size() > kEagerSize;
    }

    void report() const noexcept {
        const std::uint64_t rights = rights_for(request_);
        const std::uint64_t event =
            has_any(rights, FI_REMOTE_READ) ? FI_REMOTE_READ : FI_REMOTE_WRITE;
        const Reporter& reporter = services().reporters[event];
        if (request_.has_data && request_.kind != Kind::kRead) {
            const std::uint64_t nature = request_.kind == Kind::kAtomic ? FI_ATOMIC : FI_RMA;
            reporter.succeed(FI_COMPLETION,
                             {.flags = nature | event | FI_REMOTE_CQ_DATA,
                              .len = request_.size,
                              .data = request_.data},
                             services().matcher.index_of(target_.peer_));
        } else {
            reporter.count(Counter::kSuccesses);
        }
        Counter* writes = grant.region->writes;
        if (writes != nullptr && has_any(rights, FI_REMOTE_WRITE)) {
            writes->count(Counter::kSuccesses);
        }
    }

    // Only a read that is sent from the region still has its grant.
    void prepare() noexcept override {
        if (const int error = grant.error()) answer({}, error);
    }

    void sent() noexcept override {
        is_offer ? target_.answering_.push_back(*this) : end_answer(Status::kOk);
    }

    void transferred(Status outcome) noexcept override {
        if (is_offer) return end_answer(outcome);
        if (outcome != Status::kOk) grant.refusal = access_error(outcome);
        target_.carry_out_arrived();
    }

    void end_answer(Status outcome) noexcept {
        // Only now may the program take the count as leave to change those bytes.
        if (grant.region && outcome == Status::kOk) report();
        abandon({});
    }

    void destroy(Heap& heap) noexcept override { heap.destroy(*this); }

    Target& target_;
    Envelope request_;
    Block room_;  ///< The snapshot, and then the operands of an atomic.
};

void Target::begin(const Envelope& request) {
    require(accesses_ < kMostAccesses);
    std::size_t room = snapshot_size(request);
    if (request.kind == Kind::kAtomic) {
        const std::size_t element = request.atomic().element_size(form_of(request));
        require(element != 0 && request.size <= kMaxAtomicSize && request.size % element == 0);
        room += request.payload_size();
    }
    arriving_ = services_.heap.make<Access>(*this, request, Block{services_.heap, room}).release();
}

void Target::append(Bytes bytes) noexcept {
    if (arriving_->grant.error() == 0) arriving_->payload.fill(bytes);
}

void Target::complete() noexcept {
    arrived_.push_back(*std::exchange(arriving_, nullptr));
    carry_out_arrived();
}

void Target::on_offer(const Envelope& write, OfferPtr& offer) {
    begin(write);
    if (arriving_->grant.error() != 0) return complete();
    Access& access = *std::exchange(arriving_, nullptr);
    arrived_.push_back(access);
    services_.transfers.accept(access, outbox_.endpoint(), std::move(offer),
                               access.payload.pieces());
}

[[gnu::noinline]] void Target::confirm(int error) {
    begin({});
    arriving_->grant.refusal = error;
    complete();
}

void Target::carry_out_arrived() noexcept {
    while (!arrived_.empty() && !arrived_.front().is_moving()) {
        auto& access = static_cast<Access&>(take_front(arrived_));
        access.carry_out();
        outbox_.push(access);
    }
}

void Target::abandon() noexcept {
    if (arriving_ != nullptr) arriving_->abandon({});
    while (!arrived_.empty()) arrived_.front().abandon({});
    while (!answering_.empty()) answering_.front().abandon({});
}

}  // namespace uct_ud::fabric
