#include "uct_ud/core/transfer.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/failure.h"
#include "uct_ud/core/send.h"

namespace uct_ud {
namespace {

Skb& take_with_transfer(Engine& engine, const wire::Transfer& transfer) noexcept {
    Skb& skb = engine.tx.take();
    wire::write_transfer(skb.data() + wire::kHeaderSize, transfer);
    skb.own.length = wire::kHeaderSize + wire::kTransferSize;
    return skb;
}

// With kOk the transfer has all its segments in the window, and completes with them.
void retire(Flow& flow, OutgoingTransfer& transfer, Status status) noexcept {
    Engine& engine = flow.connection.engine;
    if (status == Status::kOk) {
        await_window(flow, *transfer.operation);
    } else {
        engine.operations.finish(*transfer.operation, status);
    }
    flow.outgoing.erase(flow.outgoing.iterator_to(transfer));
    engine.outgoing_transfers.destroy(transfer);
}

// Flushes that waited for transfers now only wait for the window.
void advance_flushes(Flow& flow) noexcept {
    Fifo<Operation>& waiting = flow.awaiting_transfers;
    while (!waiting.empty() &&
           (flow.outgoing.empty() || flow.outgoing.begin()->id >= waiting.front().transfer)) {
        await_window(flow, take_front(waiting));
    }
    complete_acknowledged(flow);
}

// Returns the offer's flow. Without one, the offer is freed.
Flow* decide(IncomingTransfer& offer) noexcept {
    Engine& engine = *offer.engine;
    Flow* flow = offer.flow;
    unlink<IncomingTransfer>(offer);
    --engine.undecided_offer_count;
    ++engine.decided_offers;
    if (flow == nullptr) {
        engine.incoming_transfers.destroy(offer);
    } else {
        --flow->undecided_offer_count;
        ++flow->unsent_answers;
        wake_now(*flow);
    }
    return flow;
}

void orphan(Engine& engine, IncomingTransfer& offer, Status status) noexcept {
    offer.flow = nullptr;
    offer.status_without_flow = status;
    engine.orphaned_offers.push_back(offer);
}

void finish(Engine& engine, IncomingTransfer& transfer, Status status) noexcept {
    if (transfer.operation != nullptr) engine.operations.finish(*transfer.operation, status);
    engine.incoming_transfers.destroy(transfer);
}

}  // namespace

Status send_large(Connection& connection, HandlerId id, std::span<const std::byte> header,
                  const RegisteredBytes& payload, Completion* completion) noexcept {
    Engine& engine = connection.engine;
    if (payload.bytes.size() > wire::kMaxLargeSize) return Status::kTooLarge;
    const bool registered = payload.region != nullptr;
    if (registered && !is_registered(engine, payload)) return Status::kInvalidArgument;
    const std::size_t size = wire::kTransferSize + std::min<std::size_t>(header.size(), kMaxMtu);
    if (const Status status = admit_send(connection, size); status != Status::kOk) return status;

    Flow& flow = *connection.flow;
    OutgoingTransfer* transfer = engine.outgoing_transfers.create();
    if (transfer == nullptr) return Status::kNoMemory;
    transfer->operation = engine.operations.start(&flow, completion, true);
    if (transfer->operation == nullptr) {
        engine.outgoing_transfers.destroy(*transfer);
        return Status::kNoMemory;
    }
    transfer->id = flow.next_transfer++;
    transfer->rest = payload.bytes;
    transfer->zero_copy =
        (registered || !engine.device.needs_registration) && engine.abilities.max_zero_copy_iov > 0;
    if (registered) {
        transfer->key = payload.region->registration->key;
        transfer->operation->regions[0] = payload.region;
        ++payload.region->users;
    }
    flow.outgoing.push_back(*transfer);

    Skb& skb = take_with_transfer(engine, {transfer->id, payload.bytes.size()});
    copy_bytes(skb.data() + skb.own.length, header);
    skb.own.length += static_cast<std::uint32_t>(header.size());
    enter_window(flow, skb, wire::Type::kOffer, id, Urgency::kNone);
    return Status::kInProgress;
}

bool on_answer(Flow& flow, const wire::Transfer& answer) noexcept {
    const auto found = flow.outgoing.find(answer.id);
    if (found == flow.outgoing.end()) return flow.connection.closed();  // we have withdrawn it
    OutgoingTransfer& transfer = *found;
    const bool declined = answer.size == wire::Transfer::kDeclined;
    if (transfer.accepted || (!declined && answer.size > transfer.rest.size())) return false;
    if (declined || answer.size == 0) {
        retire(flow, transfer, declined ? Status::kDeclined : Status::kOk);
        advance_flushes(flow);
    } else {
        transfer.accepted = true;
        transfer.rest = transfer.rest.first(answer.size);
        flow.streaming.push_back(transfer);
    }
    wake_now(flow);
    return true;
}

void send_segment(Flow& flow) noexcept {
    OutgoingTransfer& transfer = flow.streaming.front();
    const auto length = static_cast<std::uint32_t>(
        std::min<std::size_t>(transfer.rest.size(), flow.connection.max_payload));
    Skb& skb = flow.connection.engine.tx.take();
    skb.own.length = wire::kHeaderSize;
    if (transfer.zero_copy) {
        attach_piece(skb, transfer.rest.first(length), transfer.key);
    } else {
        copy_bytes(skb.data() + wire::kHeaderSize, transfer.rest.first(length));
        skb.own.length += length;
    }
    transfer.rest = transfer.rest.subspan(length);
    const bool last = transfer.rest.empty();
    enter_window(flow, skb, wire::Type::kSegment, 0, last ? Urgency::kAck : Urgency::kNone);
    if (last) {
        retire(flow, take_front(flow.streaming), Status::kOk);
        advance_flushes(flow);
    }
}

void withdraw_offers(Flow& flow) noexcept {
    bool withdrew = false;
    for (auto next = flow.outgoing.begin(); next != flow.outgoing.end();) {
        OutgoingTransfer& transfer = *next++;
        if (transfer.accepted) continue;
        retire(flow, transfer, Status::kCanceled);
        flow.connection.lost_data = withdrew = true;
    }
    if (withdrew) {
        flow.connection.engine.operations.finish_all(flow.awaiting_transfers, Status::kCanceled);
    }
}

void abandon_outgoing(Flow& flow, Status status) noexcept {
    flow.streaming.clear();
    while (!flow.outgoing.empty()) {
        retire(flow, *flow.outgoing.begin(), status);
        flow.connection.lost_data = true;
    }
}

Offer* make_offer(Flow& flow, const wire::Transfer& transfer) noexcept {
    Engine& engine = flow.connection.engine;
    IncomingTransfer* offer = engine.incoming_transfers.create();
    if (offer == nullptr) return nullptr;
    offer->engine = &engine;
    offer->transfer = transfer;
    ++engine.undecided_offer_count;
    if (flow.connection.failed()) {  // since background progress received it
        orphan(engine, *offer, status_of(flow.connection.cause));
    } else {
        offer->flow = &flow;
        flow.undecided_offers.push_back(*offer);
        ++flow.undecided_offer_count;
    }
    return offer;
}

Status accept_offer(IncomingTransfer& offer, std::span<std::byte> buffer,
                    Completion& completion) noexcept {
    Engine& engine = *offer.engine;
    const Status status = offer.status_without_flow;
    Flow* flow = decide(offer);
    if (flow == nullptr) return status;
    offer.operation = engine.operations.start(flow, &completion, false);
    if (offer.operation == nullptr) {
        offer.transfer.size = wire::Transfer::kDeclined;
    } else {
        offer.transfer.size = std::min<std::uint64_t>(offer.transfer.size, buffer.size());
        offer.rest = buffer.first(offer.transfer.size);
    }
    flow->to_answer.push_back(offer);
    return offer.operation == nullptr ? Status::kNoMemory : Status::kInProgress;
}

void decline_offer(IncomingTransfer& offer) noexcept {
    if (Flow* flow = decide(offer)) {
        offer.transfer.size = wire::Transfer::kDeclined;
        flow->to_answer.push_back(offer);
    }
}

void send_answer(Flow& flow) noexcept {
    Engine& engine = flow.connection.engine;
    IncomingTransfer& offer = take_front(flow.to_answer);
    --flow.unsent_answers;
    ++engine.decided_offers;
    enter_window(flow, take_with_transfer(engine, offer.transfer), wire::Type::kAnswer, 0,
                 Urgency::kNone);
    if (offer.rest.empty()) {
        finish(engine, offer, Status::kOk);
    } else {
        flow.incoming.push_back(offer);
    }
}

bool on_segment(Flow& flow, std::span<const std::byte> bytes) noexcept {
    if (flow.incoming.empty() || bytes.size() > flow.incoming.front().rest.size()) return false;
    IncomingTransfer& transfer = flow.incoming.front();
    std::memcpy(transfer.rest.data(), bytes.data(), bytes.size());
    transfer.rest = transfer.rest.subspan(bytes.size());
    if (transfer.rest.empty()) {
        finish(flow.connection.engine, take_front(flow.incoming), Status::kOk);
        wake_now(flow);
    }
    return true;
}

void abandon_incoming(Flow& flow, Status status) noexcept {
    Engine& engine = flow.connection.engine;
    while (!flow.incoming.empty()) finish(engine, take_front(flow.incoming), status);
    while (!flow.to_answer.empty()) finish(engine, take_front(flow.to_answer), status);
    while (!flow.undecided_offers.empty())
        orphan(engine, take_front(flow.undecided_offers), status);
    flow.undecided_offer_count = flow.unsent_answers = 0;
}

}  // namespace uct_ud
