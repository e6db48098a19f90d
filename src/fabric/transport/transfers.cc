#include "fabric/transport/transfers.h"

namespace uct_ud::fabric {

Status Transfers::offer(Transfer& transfer, Endpoint& endpoint, const Envelope& envelope,
                        Pieces payload) noexcept {
    std::array<RegisteredBytes, kMaxPieces> pieces;
    for (std::size_t i = 0; i < payload.size(); ++i) {
        Pin& pinned = transfer.pins_[i];
        if (!pinned) pinned = pin_for(bytes_of(payload[i]), transfer);
        pieces[i] = {bytes_of(payload[i]), pinned.get()};
    }
    Envelope::Room room;
    const Status status = endpoint.am_large_iov(id_of(envelope.kind), envelope.encode(room),
                                                {pieces.data(), payload.size()}, &transfer);
    if (status != Status::kInProgress) return status;
    transfer.is_offered_ = true;
    begin(transfer, endpoint);
    return Status::kOk;
}

void Transfers::accept(Transfer& transfer, Endpoint& endpoint, OfferPtr offer,
                       Pieces buffer) noexcept {
    std::array<std::span<std::byte>, kMaxPieces> pieces;
    std::ranges::transform(buffer, pieces.begin(), bytes_of);
    begin(transfer, endpoint);
    const Status status = offer.release()->accept_iov({pieces.data(), buffer.size()}, transfer);
    if (status == Status::kInProgress) return;
    transfer.count = 0;
    transfer.status = status;
    end(transfer);
}

void Transfers::begin(Transfer& transfer, Endpoint& endpoint) noexcept {
    transfer.count = 1;
    transfer.callback = [](Completion& done) {
        auto& ended = static_cast<Transfer&>(done);
        if (ended.all_->iface_ != nullptr) ended.all_->end(ended);
    };
    transfer.all_ = this;
    transfer.endpoint_ = &endpoint;
    (transfer.region != nullptr ? on_regions_ : others_).push_back(transfer);
}

void Transfers::end(Transfer& transfer) noexcept {
    if (transfer.endpoint_ == nullptr) return transfer.destroy(heap_);
    const bool has_failed = transfer.status != Status::kOk && transfer.status != Status::kDeclined;
    if (has_failed && transfer.endpoint_->status() != Status::kOk) return;
    transfer.unlink();
    transfer.transferred(transfer.status);
}

void Transfers::free(Transfer& transfer) noexcept {
    transfer.endpoint_ = nullptr;
    if (transfer.count == 0) transfer.destroy(heap_);
}

void Transfers::on_close(const Region& region) noexcept {
    bool is_read = false;
    for (const Transfer& transfer : on_regions_) {
        if (transfer.region != &region || transfer.endpoint_ == nullptr) continue;
        static_cast<void>(transfer.endpoint_->cancel_large(transfer));
        is_read |= transfer.is_offered_;
    }
    if (is_read) static_cast<void>(iface_->await_device());
    pinned_regions_.erase(&region);
}

// To cancel a message that we have accepted would tell its sender that it was discarded.
void Transfers::stop() noexcept {
    for (const auto* transfers : {&on_regions_, &others_}) {
        for (const Transfer& transfer : *transfers) {
            if (transfer.endpoint_ != nullptr && (transfer.is_offered_ || transfer.region)) {
                static_cast<void>(transfer.endpoint_->cancel_large(transfer));
            }
        }
    }
    if (!on_regions_.empty()) static_cast<void>(iface_->await_device());
    unlink();
    iface_ = nullptr;
}

void Transfers::clear() noexcept {
    while (!on_regions_.empty()) take_front(on_regions_).destroy(heap_);
    while (!others_.empty()) take_front(others_).destroy(heap_);
    pinned_regions_.clear();
}

Transfers::Pin Transfers::pin_for(Bytes bytes, const Transfer& transfer) noexcept try {
    if (bytes.size() <= kInjectSize || iface_->capabilities().datapath != DatapathKind::kVerbs) {
        return nullptr;
    }
    const Region* region = transfer.region;
    if (region == nullptr) region = regions_.named(transfer.descriptor, bytes);
    if (region != nullptr) {
        const auto [known, is_new] = pinned_regions_.try_emplace(region);
        if (is_new) known->second = pin(region->bytes);
        if (known->second) return known->second;
    }
    return bytes.size() >= kWorthPinning ? pin(bytes) : nullptr;
} catch (const std::bad_alloc&) {
    return nullptr;
}

Transfers::Pin Transfers::pin(Bytes bytes) {
    const Result<uct_ud::MemoryRegion*> made = iface_->register_memory(bytes);
    if (!made) return nullptr;
    return {*made, [this](uct_ud::MemoryRegion* unused) {
                if (iface_ != nullptr) static_cast<void>(iface_->deregister_memory(unused));
            }};
}

}  // namespace uct_ud::fabric
