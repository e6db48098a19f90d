#include "uct_ud/ops/outgoing_transfers.h"

namespace uct_ud {

Status OutgoingTransfers::offer(HandlerId id, std::span<const std::byte> header,
                                const RegisteredBytes& payload, Completion* completion) noexcept {
    Transfer* transfer = pool_.create();
    if (transfer == nullptr) return Status::kNoMemory;
    transfer->operation = completions_.start(completion, true);
    if (transfer->operation == nullptr) {
        pool_.destroy(*transfer);
        return Status::kNoMemory;
    }
    const DatapathInfo& device = channel_.port().device();
    transfer->id = next_id_++;
    transfer->rest = payload.bytes;
    transfer->zero_copy =
        (payload.region != nullptr || !device.needs_registration) && device.max_pieces > 1;
    if (payload.region != nullptr) {
        transfer->key = payload.region->key();
        transfer->operation->use(*payload.region);
    }
    all_.push_back(*transfer);

    Skb& skb = channel_.port().tx().take();
    wire::write_transfer(skb.data() + wire::kHeaderSize, {transfer->id, payload.bytes.size()});
    skb.own.length = wire::kHeaderSize + wire::kTransferSize;
    skb.append(header);
    channel_.sender().enter_window(skb, wire::Type::kOffer, id, Urgency::kNone);
    return Status::kInProgress;
}

// With kOk the transfer has all its segments in the window, and completes with them.
void OutgoingTransfers::retire(Transfer& transfer, Status status) noexcept {
    if (status == Status::kOk) {
        completions_.await_segments(*transfer.operation);
    } else {
        completions_.finish(*transfer.operation, status);
    }
    all_.erase(all_.iterator_to(transfer));
    pool_.destroy(transfer);
}

void OutgoingTransfers::release_flushes() noexcept {
    completions_.on_transfers_sent(all_.empty() ? next_id_ : all_.begin()->id);
}

void OutgoingTransfers::await_all(Operation& operation) noexcept {
    completions_.await_transfers(operation, next_id_);
    release_flushes();
}

Cause OutgoingTransfers::on_answer(const wire::Transfer& answer) noexcept {
    const auto found = all_.find(answer.id);
    // Only a closed endpoint withdraws offers.
    if (found == all_.end()) {
        return channel_.lifecycle().is_closed() ? Cause::kNone : Cause::kBadPacket;
    }
    Transfer& transfer = *found;
    const bool declined = answer.size == wire::Transfer::kDeclined;
    if (transfer.accepted || (!declined && answer.size > transfer.rest.size())) {
        return Cause::kBadPacket;
    }
    if (declined || answer.size == 0) {
        retire(transfer, declined ? Status::kDeclined : Status::kOk);
        release_flushes();
    } else {
        transfer.accepted = true;
        transfer.rest = transfer.rest.first(answer.size);
        streaming_.push_back(transfer);
        channel_.sender().set_bulk(true);
    }
    channel_.wake_now();
    return Cause::kNone;
}

void OutgoingTransfers::send_segment() noexcept {
    assert(has_segment());
    Transfer& transfer = streaming_.front();
    const auto bytes = transfer.rest.first(
        std::min<std::size_t>(transfer.rest.size(), channel_.peer().max_payload()));
    Skb& skb = channel_.port().tx().take();
    skb.own.length = wire::kHeaderSize;
    if (transfer.zero_copy) {
        skb.attach(bytes, transfer.key);
    } else {
        skb.append(bytes);
    }
    transfer.rest = transfer.rest.subspan(bytes.size());
    const bool last = transfer.rest.empty();
    channel_.sender().enter_window(skb, wire::Type::kSegment, 0,
                                   last ? Urgency::kAck : Urgency::kNone);
    if (!last) return;
    retire(take_front(streaming_), Status::kOk);
    channel_.sender().set_bulk(!streaming_.empty());
    release_flushes();
}

void OutgoingTransfers::withdraw_offers() noexcept {
    const std::size_t before = all_.size();
    for (auto next = all_.begin(); next != all_.end();) {
        Transfer& transfer = *next++;
        if (!transfer.accepted) retire(transfer, Status::kCanceled);
    }
    if (all_.size() == before) return;
    channel_.lifecycle().on_data_lost();
    completions_.on_transfers_withdrawn();
}

void OutgoingTransfers::abort(Status status) noexcept {
    streaming_.clear();
    if (!all_.empty()) channel_.lifecycle().on_data_lost();
    while (!all_.empty()) retire(*all_.begin(), status);
}

}  // namespace uct_ud
