#include "uct_ud/core/receive.h"

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/delivery.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/receive_control.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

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

}  // namespace uct_ud
