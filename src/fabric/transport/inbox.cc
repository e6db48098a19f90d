#include "fabric/transport/inbox.h"

#include <tuple>

namespace uct_ud::fabric {
namespace {

/// It stays in its queue, as it may have been peeked at, and fails the receive that takes it.
void cut_off(Unexpected& message, const Failure& failure) noexcept {
    message.supplier = nullptr;
    message.status = failure.status;
}

}  // namespace

/// A message that waits at its sender, until a receive has its bytes.
class Inbox::Offered final : public ListLink<>, public Transfer, public Supplier {
  public:
    explicit Offered(Inbox& inbox) noexcept : inbox_{inbox} {}

    void wait_as(Unexpected& message, OfferPtr offer) noexcept {
        message_ = &message;
        offer_ = std::move(offer);
        inbox_.unmatched_.push_back(*this);
    }

    void accept(Receive& receive, OfferPtr offer) noexcept {
        receive_ = &receive;
        Matcher::keep_order(receive);
        inbox_.accepted_.push_back(*this);
        inbox_.services_.transfers.accept(*this, inbox_.outbox_.endpoint(), std::move(offer),
                                          receive.buffer.pieces());
    }

    void abandon(const Failure& failure) noexcept {
        if (message_ != nullptr) cut_off(*message_, failure);
        if (receive_ != nullptr) inbox_.services_.matcher.fail(*receive_, failure);
        // Its sender would take that for a discard.
        if (inbox_.services_.closing) std::ignore = offer_.release();
        inbox_.services_.transfers.free(*this);
    }

  private:
    void redirect(Receive* receive) noexcept override {
        ListLink<>::unlink();
        message_ = nullptr;
        inbox_.outbox_.mark_early_sends();
        inbox_.services_.has_decided = true;
        receive != nullptr ? accept(*receive, std::move(offer_))
                           : inbox_.services_.transfers.free(*this);
    }

    void transferred(Status outcome) noexcept override {
        if (outcome == Status::kOk) inbox_.services_.matcher.finish(*std::exchange(receive_, {}));
        // Only a sender that closes its endpoint cancels a message.
        abandon(Failure::of(outcome == Status::kCanceled ? Status::kClosedByPeer : outcome));
    }

    void destroy(Heap& heap) noexcept override { heap.destroy(*this); }

    Inbox& inbox_;
    OfferPtr offer_;
    Unexpected* message_ = nullptr;
    Receive* receive_ = nullptr;
};

void Inbox::begin(const Envelope& envelope) {
    require(envelope.size <= kEagerSize);
    wants_answer_ = envelope.wants_answer;
    receive_ = services_.matcher.match(envelope, peer_);
    if (receive_ != nullptr) [[likely]]
        return;
    unexpected_ = &services_.matcher.hold(envelope, envelope.size, peer_, *this);
    update_flow();
}

void Inbox::append(Bytes bytes) noexcept {
    if (receive_ != nullptr) [[likely]] {
        receive_->buffer.fill(bytes);
    } else if (unexpected_ != nullptr) {
        copy_bytes(unexpected_->payload.bytes().data() + unexpected_->received, bytes);
        unexpected_->received += bytes.size();
    }
}

void Inbox::complete() {
    if (receive_ != nullptr) [[likely]] {
        services_.matcher.finish(*std::exchange(receive_, nullptr));
    } else if (unexpected_ != nullptr) {
        std::exchange(unexpected_, nullptr)->supplier = nullptr;
    }
    if (wants_answer_) target_.confirm(0);
}

void Inbox::redirect(Receive* receive) noexcept {
    unexpected_ = nullptr;
    receive_ = receive;
}

void Inbox::on_offer(const Envelope& envelope, OfferPtr& offer) {
    Heap::Ptr<Offered> offered = services_.heap.make<Offered>(*this);
    Receive* receive = services_.matcher.match(envelope, peer_);
    if (receive != nullptr) {
        offered.release()->accept(*receive, std::move(offer));
    } else {
        Unexpected& message = services_.matcher.hold(envelope, 0, peer_, *offered);
        offered.release()->wait_as(message, std::move(offer));
    }
    if (envelope.wants_answer) target_.confirm(receive != nullptr ? 0 : FI_ENOMSG);
    update_flow();
}

[[gnu::noinline]] void Inbox::update_flow() noexcept {
    const bool pauses =
        services_.unattended && (services_.is_flooded || peer_.unexpected_bytes > kPauseBytes);
    services_.has_paused |= pauses;
    const Flow otherwise = peer_.unexpected_bytes > kHoldBackBytes ? Flow::kHoldBack : Flow::kOpen;
    outbox_.set_flow(pauses ? Flow::kPause : otherwise);
}

void Inbox::abandon(const Failure& failure) noexcept {
    if (receive_ != nullptr) services_.matcher.fail(*receive_, failure);
    if (unexpected_ != nullptr) cut_off(*unexpected_, failure);
    while (!accepted_.empty()) static_cast<Offered&>(take_front(accepted_)).abandon(failure);
    while (!unmatched_.empty()) static_cast<Offered&>(take_front(unmatched_)).abandon(failure);
}

}  // namespace uct_ud::fabric
