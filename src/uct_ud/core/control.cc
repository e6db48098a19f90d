#include "uct_ud/core/control.h"

#include "uct_ud/core/failure.h"
#include "uct_ud/protocol/stamp.h"

namespace uct_ud {
namespace {

std::uint16_t credit_for(const Flow& flow) noexcept {
    if (flow.receiver_full || flow.refusing) return 0;
    return static_cast<std::uint16_t>(flow.connection.engine.credits.share());
}

wire::Hello hello_of(const Flow& flow) noexcept {
    const Connection& connection = flow.connection;
    const bool shared = HashIndex<Connection, BySharedPeer>::contains(connection);
    return {.sender = connection.engine.identity,
            .sender_connection = connection.id,
            .flags = shared ? wire::Hello::kShared : std::uint8_t{0},
            .reason = reason_to_tell(connection.cause),
            // The peer reads this only before it has paired, when it has acknowledged nothing.
            .first_psn = flow.window.acked(),
            .target_device = wire::fingerprint(connection.peer.device),
            .target_incarnation = connection.peer.incarnation};
}

wire::Type choose_type(const Flow& flow) noexcept {
    const Connection& connection = flow.connection;
    if (connection.failed()) return wire::Type::kClose;
    if (flow.wants_ack_request) return wire::Type::kAckRequest;
    return flow.wants_repeat ? connection.handshake.packet_to_repeat() : wire::Type::kAck;
}

}  // namespace

bool send_control(Flow& flow, bool ack_is_due) noexcept {
    if (!flow.wants_repeat && !flow.wants_ack_request && !ack_is_due) return true;
    Connection& connection = flow.connection;
    Engine& engine = connection.engine;
    // The route comes first, or a timeout would blame its absence for a full send queue.
    const bool has_route = engine.routes.resolve(*connection.host);
    if (has_route && !engine.tx.can_post_control()) return false;
    const wire::Type type = choose_type(flow);
    flow.wants_repeat = flow.wants_ack_request = false;
    if (!has_route) return true;  // as if it were lost
    flow.destination.route = connection.host->route;

    const Nanos now = type == wire::Type::kAck ? engine.time.last() : engine.time.read();
    const wire::Stamp stamp = control_stamp(now);
    wire::Control control;
    control.header = {.type = type,
                      .handler = wire::kVersion,
                      .connection = connection.remote_id,
                      .psn = Psn{stamp.raw()},
                      .ack = flow.rx.expected()};
    if (type != wire::Type::kAck) control.hello = hello_of(flow);
    control.report.credit = credit_for(flow);
    control.report.flags = flow.refusing ? wire::Report::kRefusing : 0;
    flow.acks.write_echo(control.report, flow.rx.expected(), now);
    flow.rx.write_sack(control.report);

    // The answer to a probe may call for a resend, which has to wait for the first post's
    // completion. This gets it on its way.
    const bool probe = type == wire::Type::kAckRequest;
    engine.tx.post_control(control, flow.destination, probe && flow.window.in_flight() > 0);
    if (probe) {
        flow.window.detector().on_probe_sent(stamp, engine.tx.ledger().posted());
        ++engine.counters.probes_sent;
        // After a very long pause the stamp of a check looks like one that is still to come.
        for (Operation& check : flow.awaiting_echo) {
            if (!stamp.before(check.stamp)) break;
            check.stamp = stamp;
        }
    }
    engine.counters.acks_sent += type == wire::Type::kAck ? 1 : 0;
    return true;
}

void send_reset(Engine& engine, const wire::Control& to, wire::Reason reason) noexcept {
    const DeviceAddress& peer = to.hello.sender.device;
    if (engine.datapath->check_reachable(peer) || !engine.tx.can_post_control()) return;
    Host* host = engine.routes.acquire(peer);
    if (host == nullptr) return;
    if (engine.routes.resolve(*host)) {
        wire::Control reset;
        reset.header = {.type = wire::Type::kReset,
                        .handler = wire::kVersion,
                        .connection = to.hello.sender_connection};
        reset.hello = {.sender = engine.identity,
                       .sender_connection = to.header.connection,
                       .reason = reason,
                       .target_device = wire::fingerprint(peer),
                       .target_incarnation = to.hello.sender.incarnation};
        engine.tx.post_control(reset, {host->route, peer.port, peer.qkey}, false);
    }
    engine.routes.release(*host);
    engine.needs_service = true;
}

}  // namespace uct_ud
