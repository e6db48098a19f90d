#include "uct_ud/ops/incoming_transfers.h"

namespace uct_ud {
namespace {

// Each connection may have this part of Config::max_offers undecided, whatever the others have.
constexpr std::size_t kOfferFloorDivisor = 4096;

}  // namespace

// Answers that cannot be sent take memory as well, but get a limit of their own: sharing one, two
// peers could hold each other back for ever.
bool IncomingTransfers::has_room(std::size_t ahead) const noexcept {
    const std::size_t limit = channel_.port().config().max_offers;
    const std::size_t floor = std::max<std::size_t>(1, limit / kOfferFloorDivisor);
    return (pool_.undecided_ + undecided_count_ + 2 * ahead < limit ||
            undecided_count_ + ahead < floor) &&
           unsent_answers_ < std::max<std::size_t>(limit, wire::kMaxSpan);
}

void IncomingTransfers::orphan(IncomingTransfer& offer, Status status) noexcept {
    offer.flow_ = nullptr;
    offer.status_without_flow_ = status;
    pool_.orphans_.push_back(offer);
}

Offer* IncomingTransfers::on_offer(const wire::Transfer& transfer) noexcept {
    IncomingTransfer* offer = pool_.memory_.create(pool_, transfer);
    if (offer == nullptr) return nullptr;
    ++pool_.undecided_;
    if (channel_.lifecycle().has_ended()) {  // since background progress received it
        orphan(*offer, channel_.lifecycle().status());
    } else {
        offer->flow_ = this;
        undecided_.push_back(*offer);
        ++undecided_count_;
    }
    return offer;
}

void IncomingTransfers::queue_answer(IncomingTransfer& transfer) noexcept {
    ++unsent_answers_;
    to_answer_.push_back(transfer);
    channel_.wake_now();
}

// Queues the offer to be declined, and returns its flow. Without one, the offer is freed.
IncomingTransfers* IncomingTransfers::decide(IncomingTransfer& offer) noexcept {
    OfferPool& pool = offer.pool_;
    IncomingTransfers* flow = offer.flow_;
    unlink<IncomingTransfer>(offer);
    --pool.undecided_;
    if (flow == nullptr) {
        pool.memory_.destroy(offer);
        return nullptr;
    }
    offer.transfer_.size = wire::Transfer::kDeclined;
    --flow->undecided_count_;
    flow->queue_answer(offer);
    return flow;
}

Status IncomingTransfers::accept(IncomingTransfer& offer,
                                 std::span<const std::span<std::byte>> buffers,
                                 Completion& completion) noexcept {
    const Status status = offer.status_without_flow_;
    const std::size_t offered = offer.offered_size();
    IncomingTransfers* flow = decide(offer);
    if (flow == nullptr) return status;
    if (!offer.targets_.assign(buffers, offered)) return Status::kNoMemory;
    offer.operation_ = flow->completions_.start(&completion, false);
    if (offer.operation_ == nullptr) return Status::kNoMemory;
    flow->accepted_.insert(offer);
    offer.transfer_.size = offer.targets_.missing();
    return Status::kInProgress;
}

void IncomingTransfers::decline(IncomingTransfer& offer) noexcept { decide(offer); }

void IncomingTransfers::complete(IncomingTransfer& transfer, Status status) noexcept {
    accepted_.erase(accepted_.iterator_to(transfer));
    completions_.finish(*std::exchange(transfer.operation_, nullptr), status);
}

void IncomingTransfers::finish(IncomingTransfer& transfer, Status status) noexcept {
    if (transfer.operation_ != nullptr) complete(transfer, status);
    pool_.memory_.destroy(transfer);
}

void IncomingTransfers::send_answer() noexcept {
    assert(has_answer());
    IncomingTransfer& offer = take_front(to_answer_);
    --unsent_answers_;
    if (channel_.receiver().is_full()) channel_.wake();
    Skb& skb = channel_.port().tx().take();
    wire::write_transfer(skb.data() + wire::kHeaderSize, offer.transfer_);
    skb.own.length = wire::kHeaderSize + wire::kTransferSize;
    channel_.sender().enter_window(skb, wire::Type::kAnswer, 0, Urgency::kNone);
    if (offer.transfer_.size == 0 || offer.transfer_.size == wire::Transfer::kDeclined) {
        finish(offer, Status::kOk);
    } else {
        receiving_.insert(offer);
    }
}

void IncomingTransfers::end_receiving(IncomingTransfer& transfer, Status status) noexcept {
    receiving_.erase(receiving_.iterator_to(transfer));
    finish(transfer, status);
    channel_.wake_now();
}

Cause IncomingTransfers::on_segment(std::span<const std::byte> body) noexcept {
    Lifecycle& lifecycle = channel_.lifecycle();
    const auto found = receiving_.find(wire::read_segment(body.data()).transfer);
    if (found == receiving_.end()) {
        return lifecycle.may_get_stray_segments() ? Cause::kNone : Cause::kBadPacket;
    }
    if (body.size() > wire::kSegmentSize) return try_place(body) ? Cause::kNone : Cause::kBadPacket;
    lifecycle.on_receive_canceled();
    end_receiving(*found, Status::kCanceled);
    return Cause::kNone;
}

bool IncomingTransfers::try_place(std::span<const std::byte> body) noexcept {
    const wire::Segment segment = wire::read_segment(body.data());
    const auto bytes = body.subspan(wire::kSegmentSize);
    const auto found = receiving_.find(segment.transfer);
    if (bytes.empty() || found == receiving_.end() || !found->targets_.write(segment.offset, bytes))
        return false;
    channel_.receiver().tally().bytes += bytes.size();
    if (found->targets_.missing() == 0) end_receiving(*found, Status::kOk);
    return true;
}

// The peer gets an answer that declines: the first, or a second.
bool IncomingTransfers::cancel(const Completion& completion) noexcept {
    const auto found = accepted_.lower_bound(&completion);
    if (found == accepted_.end() || found->operation_->completion() != &completion) return false;
    IncomingTransfer& transfer = *found;
    if (transfer.ReceivingLink::is_linked()) {
        receiving_.erase(receiving_.iterator_to(transfer));
        queue_answer(transfer);
        channel_.lifecycle().on_receive_canceled();
    }
    transfer.transfer_.size = wire::Transfer::kDeclined;
    complete(transfer, Status::kCanceled);
    channel_.wake_now();
    return true;
}

void IncomingTransfers::abort(Status status) noexcept {
    while (is_receiving()) {
        IncomingTransfer& transfer = *receiving_.begin();
        receiving_.erase(receiving_.begin());
        finish(transfer, status);
    }
    while (!to_answer_.empty()) finish(take_front(to_answer_), status);
    while (!undecided_.empty()) orphan(take_front(undecided_), status);
    undecided_count_ = unsent_answers_ = 0;
}

}  // namespace uct_ud
