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
    ++flow->unsent_answers_;
    flow->to_answer_.push_back(offer);
    flow->channel_.wake_now();
    return flow;
}

Status IncomingTransfers::accept(IncomingTransfer& offer, std::span<std::byte> buffer,
                                 Completion& completion) noexcept {
    const Status status = offer.status_without_flow_;
    const std::size_t size = std::min(offer.offered_size(), buffer.size());
    IncomingTransfers* flow = decide(offer);
    if (flow == nullptr) return status;
    offer.operation_ = flow->completions_.start(&completion, false);
    if (offer.operation_ == nullptr) return Status::kNoMemory;
    offer.transfer_.size = size;
    offer.rest_ = buffer.first(size);
    return Status::kInProgress;
}

void IncomingTransfers::decline(IncomingTransfer& offer) noexcept { decide(offer); }

void IncomingTransfers::finish(IncomingTransfer& transfer, Status status) noexcept {
    if (transfer.operation_ != nullptr) completions_.finish(*transfer.operation_, status);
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
    if (offer.rest_.empty()) {
        finish(offer, Status::kOk);
    } else {
        receiving_.push_back(offer);
    }
}

Cause IncomingTransfers::on_segment(std::span<const std::byte> bytes) noexcept {
    if (!is_receiving() || bytes.size() > receiving_.front().rest_.size()) return Cause::kBadPacket;
    IncomingTransfer& transfer = receiving_.front();
    std::memcpy(transfer.rest_.data(), bytes.data(), bytes.size());
    transfer.rest_ = transfer.rest_.subspan(bytes.size());
    if (transfer.rest_.empty()) {
        finish(take_front(receiving_), Status::kOk);
        channel_.wake_now();
    }
    return Cause::kNone;
}

void IncomingTransfers::abort(Status status) noexcept {
    while (!receiving_.empty()) finish(take_front(receiving_), status);
    while (!to_answer_.empty()) finish(take_front(to_answer_), status);
    while (!undecided_.empty()) orphan(take_front(undecided_), status);
    undecided_count_ = unsent_answers_ = 0;
}

}  // namespace uct_ud
