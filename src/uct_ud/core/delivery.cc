#include "uct_ud/core/delivery.h"

#include "uct_ud/core/close.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

Connection& sender_of(const Message& message) noexcept {
    return static_cast<Connection&>(message.endpoint());
}

// Nothing may follow a message that could not be delivered, whatever else has failed before.
void refuse(Flow& flow, Cause cause, std::uint8_t id) noexcept {
    ++flow.connection.engine.counters.dropped_closed;
    stop_delivering(flow);
    fail(flow.connection, cause, id);
}

void refuse_for_lack_of_handler(Connection& connection, const Packet& packet,
                                std::uint8_t id) noexcept {
    if (!packet.acknowledged) {
        connection.flow->rx.expect(wire::read_header(packet.bytes().data()).psn);
    }
    refuse(*connection.flow, Cause::kNoHandler, id);
}

void call_handler(Connection& connection, std::uint8_t id, std::span<const std::byte> data,
                  Packet& packet) noexcept {
    Delivery delivery{data, connection, packet};
    const auto& handler = connection.engine.on_message[id];
    handler.function(handler.arg, delivery);
}

// A reply may acknowledge the packet, so it counts as received from its last message on.
void deliver_bundle(Flow& flow, Packet& packet) noexcept {
    Connection& connection = flow.connection;
    const auto bytes = packet.bytes();
    const std::byte* const end = bytes.data() + bytes.size();
    Delivery delivery{{}, connection, packet};
    const auto& handlers = connection.engine.on_message;
    const std::byte* at = bytes.data() + wire::kHeaderSize;
    while (at != end && flow.delivering) {
        const wire::Record record = wire::read_record(at);
        const std::byte* const record_end = at + record.length();
        const std::size_t stride = wire::padded(record.size);
        const auto& handler = handlers[record.handler];
        at += wire::kRecordHeaderSize;
        do {
            delivery.point_at({at, record.size});
            at += stride;
            if (at == end && !packet.acknowledged) flow.rx.advance();
            handler.function(handler.arg, delivery);
        } while (at != record_end && flow.delivering);
    }
    // A handler has closed. If the packet had come early, no resend will prompt the refusal.
    if (at != end && !packet.acknowledged && !connection.failed()) refuse_messages(flow);
}

void deliver_offer(Flow& flow, std::uint8_t id, Packet& packet) noexcept {
    Connection& connection = flow.connection;
    const auto body = packet.bytes().subspan(wire::kHeaderSize);
    const auto handler = connection.engine.on_offer[id];
    if (handler.function == nullptr) return refuse_for_lack_of_handler(connection, packet, id);
    Offer* offer = make_offer(flow, wire::read_transfer(body.data()));
    if (offer == nullptr) return refuse(flow, Cause::kNoMemory, id);
    if (!packet.acknowledged) flow.rx.advance();
    Delivery header{body.subspan(wire::kTransferSize), connection, packet};
    handler.function(handler.arg, header, *offer);
}

// The id of the message that a missing handler was called for.
std::uint8_t handler_id_of(const Delivery& delivery) noexcept {
    const wire::Header header = wire::read_header(delivery.packet.bytes().data());
    if (header.type != wire::Type::kBundle) return header.handler;
    for (const std::byte* at = delivery.packet.bytes().data() + wire::kHeaderSize;;) {
        const wire::Record record = wire::read_record(at);
        at += record.length();
        if (delivery.data().data() <= at) return record.handler;
    }
}

}  // namespace

void deliver(Flow& flow, const wire::Header& header, Packet& packet) noexcept {
    if (header.type == wire::Type::kBundle) return deliver_bundle(flow, packet);
    if (header.type == wire::Type::kOffer) return deliver_offer(flow, header.handler, packet);
    if (!packet.acknowledged) flow.rx.advance();
    call_handler(flow.connection, header.handler, packet.bytes().subspan(wire::kHeaderSize),
                 packet);
}

RxDescriptor& hold(Connection& connection, Packet& packet) noexcept {
    Engine& engine = connection.engine;
    if (packet.descriptor == nullptr) {
        packet.descriptor = &engine.spare.retain(*engine.datapath, *packet.received);
    }
    RxDescriptor& descriptor = *packet.descriptor;
    ++descriptor.references;
    if (descriptor.charged_to == 0) {
        descriptor.charged_to = connection.id;
        ++connection.kept_buffers;
    }
    return descriptor;
}

void deliver_inbox(Flow& flow) noexcept {
    while (!flow.inbox.empty()) {
        Packet packet{.descriptor = &take_front(flow.inbox), .acknowledged = true};
        deliver(flow, wire::read_header(packet.bytes().data()), packet);
        finish_with(flow.connection.engine, packet);
    }
}

void stop_delivering(Flow& flow) noexcept {
    Engine& engine = flow.connection.engine;
    flow.delivering = flow.quick_receives = false;
    while (!flow.inbox.empty()) {
        ++engine.counters.dropped_closed;
        release(engine, take_front(flow.inbox));
    }
}

void on_missing_handler(void* /*arg*/, Message& message) noexcept {
    const auto& delivery = static_cast<Delivery&>(message);
    refuse_for_lack_of_handler(sender_of(message), delivery.packet, handler_id_of(delivery));
}

KeptMessage keep(Message& message) noexcept {
    Packet& packet = static_cast<Delivery&>(message).packet;
    const auto offset = static_cast<std::size_t>(message.data().data() - packet.bytes().data());
    RxDescriptor& descriptor = hold(sender_of(message), packet);
    return {descriptor.packet.subspan(offset, message.data().size()), &descriptor};
}

[[gnu::noinline]] void release(Engine& engine, RxDescriptor& descriptor) noexcept {
    if (--descriptor.references > 0) return;
    if (Connection* connection = engine.connections.find(descriptor.charged_to)) {
        --connection->kept_buffers;
    }
    engine.spare.put(engine.datapath.get(), descriptor);
}

}  // namespace uct_ud
