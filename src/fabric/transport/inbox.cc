#include "fabric/transport/inbox.h"

namespace uct_ud::fabric {
namespace {

/// It stays in its queue, as it may have been peeked at, and fails the receive that takes it.
void cut_off(Unexpected& message, const Failure& failure) noexcept {
    message.supplier = nullptr;
    message.status = failure.status;
}

}  // namespace

/// An announced message. It waits for a receive, asks for the bytes, and then releases the sender.
class Inbox::Pull final : public Question, public Supplier {
  public:
    Pull(Inbox& inbox, std::uint64_t number) noexcept : inbox_{inbox} { envelope.address = number; }

    void wait_as(Unexpected& message) noexcept {
        message_ = &message;
        inbox_.unmatched_pulls_.push_back(*this);
    }

    void redirect(Receive* receive) noexcept override {
        unlink();
        message_ = nullptr;
        receive_ = receive;
        if (receive != nullptr) receive->buffer.truncate(receive->entry.len);
        if (receive == nullptr || result().size() == 0) return answered(0);
        Matcher::keep_order(*receive);
        restart({.size = result().size(), .address = envelope.address, .kind = Kind::kPull});
        inbox_.outbox_.push(*this);
    }

  private:
    Buffers& result() noexcept override { return receive_->buffer; }

    void sent() noexcept override {
        if (receive_ != nullptr) return inbox_.questions_.push(*this);
        inbox_.services_.heap.destroy(*this);
    }

    void answered(int error) noexcept override {
        if (Receive* receive = std::exchange(receive_, nullptr)) {
            Matcher& matcher = inbox_.services_.matcher;
            error == 0 ? matcher.finish(*receive) : matcher.fail(*receive, {.error = error});
        }
        restart({.address = envelope.address, .kind = Kind::kRelease});
        inbox_.outbox_.push(*this);
    }

    void abandon(const Failure& failure) noexcept override {
        if (message_ != nullptr) cut_off(*message_, failure);
        if (receive_ != nullptr) inbox_.services_.matcher.fail(*receive_, failure);
        inbox_.services_.heap.destroy(*this);
    }

    Inbox& inbox_;
    Unexpected* message_ = nullptr;
    Receive* receive_ = nullptr;
};

/// Tells the sender that nothing needs to wait for an announced message.
class Inbox::Unmatched final : public Outgoing {
  public:
    Unmatched(Heap& heap, std::uint64_t number) noexcept : heap_{heap} {
        envelope = {.key = number, .kind = Kind::kUnmatched, .has_key = true};
    }

  private:
    void sent() noexcept override { heap_.destroy(*this); }
    void abandon(const Failure& /*failure*/) noexcept override { sent(); }

    Heap& heap_;
};

void Inbox::begin(const Envelope& envelope) {
    require(envelope.size <= kEagerSize);
    wants_answer_ = envelope.wants_answer;
    receive_ = services_.matcher.match(envelope, peer_);
    if (receive_ != nullptr) [[likely]]
        return;
    unexpected_ = &services_.matcher.hold(envelope, peer_, *this);
    update_flow();
}

void Inbox::append(Bytes bytes) noexcept {
    if (receive_ != nullptr) [[likely]] {
        receive_->buffer.fill(bytes);
    } else if (unexpected_ != nullptr) {
        copy_memory(unexpected_->payload.bytes().data() + unexpected_->received, bytes.data(),
                    bytes.size());
        unexpected_->received += bytes.size();
    }
}

void Inbox::complete() {
    if (receive_ != nullptr) [[likely]] {
        services_.matcher.finish(*std::exchange(receive_, nullptr));
    } else if (unexpected_ != nullptr) {
        std::exchange(unexpected_, nullptr)->supplier = nullptr;
    }
    if (wants_answer_) target_.confirm();
}

void Inbox::redirect(Receive* receive) noexcept {
    unexpected_ = nullptr;
    receive_ = receive;
}

void Inbox::on_announce(const Envelope& envelope) {
    Heap::Ptr<Pull> pull = services_.heap.make<Pull>(*this, envelope.address);
    if (Receive* receive = services_.matcher.match(envelope, peer_)) {
        pull.release()->redirect(receive);
    } else {
        Unexpected& message = services_.matcher.hold(envelope, peer_, *pull);
        pull.release()->wait_as(message);
        if (envelope.wants_answer) {
            outbox_.push(
                *services_.heap.make<Unmatched>(services_.heap, envelope.address).release());
        }
    }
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
    while (!unmatched_pulls_.empty()) pop(unmatched_pulls_).abandon(failure);
}

}  // namespace uct_ud::fabric
