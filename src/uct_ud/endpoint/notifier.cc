#include "uct_ud/endpoint/notifier.h"

#include "uct_ud/endpoint/failure.h"

namespace uct_ud {

KeptMessage Delivery::keep() noexcept {
    Receiver& receiver = flow_->receiver();
    if (needs_own_copy()) {
        if (copy_.descriptor == nullptr)
            copy_.descriptor = &flow_->port().spares().copy(data(), 0, {});
        return {copy_.bytes(), &receiver.keep(copy_)};
    }
    const auto offset = static_cast<std::size_t>(data().data() - packet_.bytes().data());
    RxDescriptor& descriptor = receiver.keep(packet_);
    return {descriptor.bytes().subspan(offset, data().size()), &descriptor};
}

// Nothing may follow a message that could not be delivered, whatever else has failed before.
void Notifier::refuse(const Delivery& message, Cause cause, HandlerId id) noexcept {
    Flow& flow = message.flow();
    flow.receiver().retract(wire::read_psn(message.packet().bytes().data()));
    ++port_.counters().dropped_closed;
    flow.stop_delivering();
    endpoints_.end(flow.connection(), cause, id);
}

// A reply may acknowledge the packet, so it counts as delivered from its last message on.
void Notifier::deliver_bundle(Delivery& message) noexcept {
    Flow& flow = message.flow();
    const auto bytes = message.packet().bytes();
    const std::byte* const end = bytes.data() + bytes.size();
    const std::byte* at = bytes.data() + wire::kHeaderSize;
    message.mark_bundled();
    const bool copies = message.needs_own_copy();
    while (at != end && flow.receiver().is_delivering()) {
        const wire::Record record = wire::read_record(at);
        const std::byte* const record_end = at + record.length();
        const std::size_t stride = wire::padded(record.size);
        at += wire::kRecordHeaderSize;
        flow.receiver().tally().add(record.size, 1 + record.repeats);
        do {
            message.point_at({at, record.size});
            if (copies && !port_.spares().has_reserve()) [[unlikely]]
                return refuse(message, Cause::kNoMemory);
            at += stride;
            if (at == end) flow.receiver().mark_delivered();
            call_handler(record.handler, message);
            if (copies) message.finish();
        } while (at != record_end && flow.receiver().is_delivering());
    }
    if (at != end) flow.receiver().hurry_ack();  // a handler has closed, and the peer must hear
}

[[gnu::noinline, gnu::flatten]] void Notifier::deliver_part(Delivery& message) noexcept {
    const wire::Header header = wire::read_header(message.packet().bytes().data());
    const HandlerId id = header.handler;
    Receiver& receiver = message.flow().receiver();
    IncomingParts& parts = receiver.parts();
    const std::optional<wire::Part> part = wire::read_part(message.data());
    if (!part || !parts.follow(header, *part, message.data().size() - wire::kPartSize)) {
        return refuse(message, Cause::kBadPacket);
    }
    const auto bytes = message.data().subspan(wire::kPartSize);
    if (part->offset + bytes.size() == part->size) receiver.tally().add(part->size);
    if (takes_parts_[id] && !parts.is_joining()) {
        message.point_at(bytes);
        message.place(part->offset, part->size - part->offset - bytes.size());
        call_handler(id, message);
        return message.place(0, 0);
    }
    // The earlier parts may have gone to a part handler that has been replaced since.
    if (on_message_[id].function == nullptr || (part->offset > 0 && !parts.is_joining())) {
        return refuse(message, Cause::kNoHandler, id);
    }
    if (part->offset == 0 && !parts.begin_joining()) return refuse(message, Cause::kNoMemory);
    Packet joined{.descriptor = parts.join(bytes)};
    if (joined.descriptor == nullptr) return;
    Delivery whole{joined};
    whole.come_from(message.flow().connection(), message.flow(), true);
    whole.point_at(joined.bytes());
    call_handler(id, whole);
    receiver.finish_with(joined);
}

void Notifier::deliver_offer(Delivery& header, HandlerId id) noexcept {
    const Handler<Iface::OfferHandler> handler = on_offer_[id];
    if (handler.function == nullptr) return refuse(header, Cause::kNoHandler, id);
    Offer* offer = header.flow().incoming().on_offer(wire::read_transfer(header.data().data()));
    if (offer == nullptr) return refuse(header, Cause::kNoMemory);
    header.point_at(header.data().subspan(wire::kTransferSize));
    header.flow().receiver().tally().add(header.data().size());
    scheduler_.exit().call([&] { handler.function(handler.arg, header, *offer); });
}

// It counts as delivered only after the accept handler, so that the peer's flush has the verdict.
void Notifier::deliver_intro(Delivery& intro, wire::Type type) noexcept {
    Flow& flow = intro.flow();
    if (type != wire::Type::kIntro || !flow.lifecycle().awaits_intro()) {
        return refuse(intro, Cause::kBadPacket);
    }
    intro.point_at(intro.packet().bytes().subspan(wire::kHeaderSize));
    intro_ = &intro;
    run_accept_handler(flow);
    intro_ = nullptr;
    if (flow.receiver().is_delivering()) flow.receiver().mark_delivered();
    flow.receiver().hurry_ack();
}

void Notifier::deliver(Flow& flow, Packet& packet) noexcept {
    const wire::Header header = wire::read_header(packet.bytes().data());
    Delivery message{packet};
    message.come_from(flow.connection(), flow, packet.is_kept_in_place(port_.spares()));
    if (header.type == wire::Type::kIntro || flow.lifecycle().awaits_intro()) {
        return deliver_intro(message, header.type);
    }
    if (header.type == wire::Type::kBundle) return deliver_bundle(message);
    flow.receiver().mark_delivered();
    message.point_at(packet.bytes().subspan(wire::kHeaderSize));
    if (header.type == wire::Type::kOffer) return deliver_offer(message, header.handler);
    if (header.type == wire::Type::kPart) return deliver_part(message);
    flow.receiver().tally().add(message.data().size());
    call_handler(header.handler, message);
}

void Notifier::show(Flow& flow) noexcept {
    const Lifecycle& lifecycle = flow.lifecycle();
    if (lifecycle.is_shown() || lifecycle.is_closed() || lifecycle.awaits_intro()) return;
    if (flow.receiver().is_delivering()) run_accept_handler(flow);
}

void Notifier::run_accept_handler(Flow& flow) noexcept {
    Lifecycle& lifecycle = flow.lifecycle();
    lifecycle.on_shown();
    flow.owe_error_handler(lifecycle.has_ended());
    const auto handler = on_accept_;
    if (handler.function == nullptr) return;
    scheduler_.exit().call([&] { handler.function(handler.arg, flow.connection()); });
}

void Notifier::dispatch(Flow& flow) noexcept {
    const Lifecycle& lifecycle = flow.lifecycle();
    if (lifecycle.was_established()) show(flow);
    Receiver& receiver = flow.receiver();
    if (lifecycle.is_refusing()) {
        flow.stop_delivering();
        if (!lifecycle.is_shown()) endpoints_.end(flow.connection(), Cause::kDrained);
    }
    if (receiver.is_inbox_ready()) {
        Packet packet{.descriptor = &receiver.take_from_inbox()};
        deliver(flow, packet);
        receiver.finish_with(packet);
    }
    flow.wake();
    if (receiver.is_inbox_ready()) flow.post_notice();
    if (receiver.has_inbox()) return;
    flow.completions().on_inbox_emptied();
    if (!lifecycle.is_open()) {
        flow.pending().discard(lifecycle.is_closed() ? Status::kCanceled : lifecycle.status());
    }
    if (!flow.has_final_callbacks()) return;

    flow.completions().finish_final(lifecycle.lost_data() ? lifecycle.status() : Status::kOk);
    const auto handler = on_error_;
    const bool owed = flow.owes_error_handler();
    flow.owe_error_handler(false);
    if (!owed || handler.function == nullptr) return;
    const Error error = error_of(flow.peer(), port_);
    scheduler_.exit().call([&] { handler.function(handler.arg, flow.connection(), error); });
}

unsigned Notifier::dispatch_notices(unsigned polled) noexcept {
    unsigned count = 0;
    for (; count < polled + port_.thresholds().flows_at_once && scheduler_.has_notices(); ++count) {
        dispatch(*static_cast<Flow*>(scheduler_.next_notice()));
    }
    return count;
}

}  // namespace uct_ud
