#include "uct_ud/core/receive.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/receive_control.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

// A sequenced packet, in the buffer of this poll or in a retained one.
struct Packet {
    const Received* received = nullptr;
    RxDescriptor* descriptor = nullptr;
    bool acknowledged = false;  // by background progress, before its delivery

    [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
        return received != nullptr ? std::span{received->data, received->length}
                                   : descriptor->packet;
    }
};

struct Delivery : Message {
    Delivery(std::span<const std::byte> data, Connection& connection, Packet& its_packet) noexcept
        : Message{data.data(), data.size(), connection}, packet{its_packet} {}

    using Message::point_at;

    Packet& packet;
};

Connection& sender_of(const Message& message) noexcept {
    return static_cast<Connection&>(message.endpoint());
}

// With a new reference, and counted against the connection's share.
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

void finish_with(Engine& engine, const Packet& packet) noexcept {
    if (packet.descriptor != nullptr) [[unlikely]]
        release(engine, *packet.descriptor);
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

void deliver(Flow& flow, const wire::Header& header, Packet& packet) noexcept {
    if (header.type == wire::Type::kBundle) return deliver_bundle(flow, packet);
    if (header.type == wire::Type::kOffer) return deliver_offer(flow, header.handler, packet);
    if (!packet.acknowledged) flow.rx.advance();
    call_handler(flow.connection, header.handler, packet.bytes().subspan(wire::kHeaderSize),
                 packet);
}

bool is_for_user(wire::Type type) noexcept {
    return type != wire::Type::kAnswer && type != wire::Type::kSegment;
}

// The packet's turn has come, and there is room for whatever it needs.
void accept(Flow& flow, Packet& packet) noexcept {
    Connection& connection = flow.connection;
    const wire::Header header = wire::read_header(packet.bytes().data());
    const auto body = packet.bytes().subspan(wire::kHeaderSize);
    if (!is_for_user(header.type)) {
        const bool valid = header.type == wire::Type::kSegment
                               ? on_segment(flow, body)
                               : on_answer(flow, wire::read_transfer(body.data()));
        if (!valid) return fail(connection, Cause::kBadPacket);
        flow.rx.advance();
    } else if (connection.engine.user_is_here) {
        deliver(flow, header, packet);
    } else {
        flow.inbox.push_back(hold(connection, packet));
        flow.rx.advance();
        post_notice(flow);
    }
}

void accept_in_order(Flow& flow, const Received& received) noexcept {
    Engine& engine = flow.connection.engine;
    Packet packet{.received = &received};
    accept(flow, packet);
    finish_with(engine, packet);
    if (flow.rx.held() == 0) return;

    const BatchScope replies{engine.tx, true};
    flow.acks.hurry();
    wake_now(flow);
    while (RxDescriptor* next = flow.rx.take_next()) {
        Packet early{.descriptor = next};
        accept(flow, early);
        finish_with(engine, early);
    }
}

// Early packets leave a quarter of the spare buffers to those that fill the gaps.
bool has_room_for_early(const Flow& flow) noexcept {
    const RxDescriptors& spare = flow.connection.engine.spare;
    return spare.available() >
           flow.connection.kept_buffers + flow.rx.held() / 2 + spare.capacity() / 4 + 1;
}

void hold_early(Flow& flow, const wire::Header& header, const Received& received) noexcept {
    Engine& engine = flow.connection.engine;
    if (flow.connection.closed() || !has_room_for_early(flow) ||
        (header.type == wire::Type::kOffer && !has_spare_offer(flow, flow.rx.held() + 1))) {
        ++engine.counters.dropped_no_buffer;
        return;
    }
    RxDescriptor& descriptor = engine.spare.retain(*engine.datapath, received);
    descriptor.psn = header.psn;
    ++engine.counters.out_of_order;
    flow.acks.on_sack_news();
    if (flow.rx.hold(descriptor)) {
        flow.acks.hurry();
        wake_now(flow);
    }
}

void on_next(Flow& flow, const wire::Header& header, const Received& received) noexcept {
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    if (connection.closed() && (flow.refusing || header.type != wire::Type::kAnswer)) {
        ++engine.counters.dropped_closed;
        return refuse_messages(flow);
    }
    if (is_for_user(header.type) &&
        (!has_spare_buffer(connection) ||
         (header.type == wire::Type::kOffer && !has_spare_offer(flow)))) {
        ++engine.counters.dropped_no_buffer;
        flow.receiver_full = true;
        flow.acks.hurry();
        return wake_now(flow);
    }
    accept_in_order(flow, received);
}

// Returns the flow if the packet is to be looked at.
Flow* admit(Engine& engine, const wire::Header& header) noexcept {
    Connection* connection = engine.connections.find(header.connection);
    if (connection == nullptr || !connection->handshake.has_partner()) {
        ++engine.counters.dropped_stale;
        return nullptr;
    }
    Flow* flow = connection->failed() ? nullptr : activate(*connection);
    if (flow == nullptr) {
        ++(connection->failed() ? engine.counters.dropped_closed
                                : engine.counters.dropped_no_buffer);
        return nullptr;
    }
    if (!header.stamped && !flow->window.is_possible(header.ack)) {
        ++engine.counters.dropped_out_of_window;
        return nullptr;
    }
    if (!on_traffic(*flow)) return nullptr;
    if (engine.user_is_here) announce(*connection);
    return connection->failed() ? nullptr : flow;
}

void receive_sequenced(Engine& engine, const wire::Header& header,
                       const Received& received) noexcept {
    if (!wire::is_valid_body(
            header.type, {received.data + wire::kHeaderSize, received.data + received.length})) {
        ++engine.counters.dropped_malformed;
        return;
    }
    Flow* flow = admit(engine, header);
    if (flow == nullptr) return;
    const RxOrder::Arrival arrival = flow->rx.classify(header.psn);
    if (arrival == RxOrder::Arrival::kImpossible) {
        ++engine.counters.dropped_out_of_window;
        return;
    }
    wake(*flow);
    if (header.stamped) {
        flow->acks.on_stamp(wire::Stamp{header.ack.raw()}, engine.drained_at);
    } else {
        on_piggybacked_ack(*flow, header.ack);
    }
    if (header.stamped || arrival == RxOrder::Arrival::kDuplicate) {
        flow->acks.hurry();
        wake_now(*flow);
    }

    if (arrival == RxOrder::Arrival::kNext) {
        on_next(*flow, header, received);
    } else if (arrival == RxOrder::Arrival::kEarly) {
        hold_early(*flow, header, received);
    } else {
        ++engine.counters.dropped_duplicate;
    }
    const Connection& connection = flow->connection;
    flow->quick_receives = flow->rx.held() == 0 && connection.announced && !connection.failed() &&
                           !connection.closed();
}

[[gnu::noinline]] void receive_any(Engine& engine, const Received& received,
                                   bool& clock_read) noexcept {
    engine.quiet_until = 0;
    if (received.length < wire::kHeaderSize) {
        ++engine.counters.dropped_malformed;
        return;
    }
    const wire::Header header = wire::read_header(received.data);
    if (wire::is_sequenced(header.type)) return receive_sequenced(engine, header, received);
    if (!std::exchange(clock_read, true)) engine.time.read();
    receive_control(engine, {received.data, received.length});
}

// If the packet's ack is impossible, it is not received after all.
[[gnu::noinline]] bool take_any_ack(Flow& flow, const std::byte* packet) noexcept {
    const Psn ack = wire::read_ack(packet);
    if (!flow.window.is_possible(ack)) {
        flow.rx.expect(wire::read_psn(packet));
        return false;
    }
    on_piggybacked_ack(flow, ack);
    return true;
}

// The common case: plain messages of one active endpoint, in order. Returns the first other packet.
template <bool kAlone>
[[gnu::always_inline]] inline const Received* receive_quickly(Engine& engine,
                                                              const Received* const first,
                                                              const Received* const end) noexcept {
    if (first->length < wire::kHeaderSize) [[unlikely]]
        return first;
    Connection* connection = engine.connections.find(wire::read_header(first->data).connection);
    if (connection == nullptr || connection->flow == nullptr || !has_spare_buffer(*connection)) {
        return first;
    }
    Flow& flow = *connection->flow;
    const std::uint64_t plain = wire::first_word(wire::Type::kMessage, 0, connection->id);
    Packet packet;
    Delivery delivery{{}, *connection, packet};
    const auto& handlers = engine.on_message;
    const Received* next = first;
    do {
        const std::byte* data = next->data;
        const std::uint32_t length = next->length;
        if (length < wire::kHeaderSize || wire::first_word_without_handler(data) != plain) break;
        if (!flow.quick_receives || wire::read_psn(data) != flow.rx.expected()) [[unlikely]]
            break;
        flow.rx.advance();
        if (const Psn ack = wire::read_ack(data); ack != flow.window.acked()) {
            if (!(kAlone && try_ack_of_only_packet(flow, ack)) && !take_any_ack(flow, data)) break;
        }
        packet.received = next;
        delivery.point_at({data + wire::kHeaderSize, packet.received->length - wire::kHeaderSize});
        const auto& handler = handlers[wire::load<HandlerId>(data + wire::kHandlerOffset)];
        handler.function(handler.arg, delivery);
        ++next;
    } while (!kAlone && next != end && packet.descriptor == nullptr);  // a keep takes a spare
    finish_with(engine, packet);
    if (!flow.times_receives) wake(flow);
    return next;
}

[[gnu::noinline]] const Received* receive_run(Engine& engine, const Received* first,
                                              const Received* end) noexcept {
    return receive_quickly<false>(engine, first, end);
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

void receive(Engine& engine, const ReceivedBatch& batch) noexcept {
    engine.counters.packets_received += batch.count;
    bool clock_read = false;
    const std::span packets{batch.packets, batch.count};
    if (engine.user_is_here) [[likely]] {
        const Received* const end = batch.packets + batch.count;
        for (const Received* next = batch.packets; next != end;) {
            const Received* const stop = receive_run(engine, next, end);
            if (stop == next)
                receive_any(engine, *next++, clock_read);
            else
                next = stop;
        }
    } else {
        for (const Received& received : packets) receive_any(engine, received, clock_read);
    }
}

void receive_one(Engine& engine, const Received& packet) noexcept {
    ++engine.counters.packets_received;
    if (engine.user_is_here && receive_quickly<true>(engine, &packet, nullptr) != &packet) return;
    bool clock_read = false;
    receive_any(engine, packet, clock_read);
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
