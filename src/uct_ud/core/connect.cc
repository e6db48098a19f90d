#include "uct_ud/core/connect.h"

#include <algorithm>

#include "uct_ud/core/acknowledge.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/notice.h"

namespace uct_ud {
namespace {

constexpr std::size_t kMostStartedRequests = 128;
constexpr Nanos kLongestHalfOpenGrace = kSecond;

Error out_of_memory() noexcept {
    return Error{Status::kNoMemory, "out of memory for an endpoint: free some, or close others"};
}

Error check_can_add(const Engine& engine) noexcept {
    if (engine.closing) return closing_error();
    if (engine.device_failure) return engine.device_failure;
    if (engine.connections.size() >= engine.config.max_endpoints) {
        return Error{Status::kLimitReached,
                     "the interface has its limit of %u endpoints: close some and call "
                     "progress(), or raise UCTUD_MAX_ENDPOINTS",
                     engine.config.max_endpoints};
    }
    return {};
}

Connection* add_connection(Engine& engine) noexcept {
    Connection* connection = engine.connections.create(engine);
    if (connection == nullptr) return nullptr;
    const auto random_psn = static_cast<std::uint32_t>(engine.random.next());
    connection->next_psn = Psn{engine.first_psn.value_or(random_psn)};
    connection->credit = Congestion::kFirstWindow;
    return connection;
}

bool set_peer(Connection& connection, const wire::Identity& peer) noexcept {
    Engine& engine = connection.engine;
    connection.host = engine.routes.acquire(peer.device);
    if (connection.host == nullptr) return false;
    connection.peer = peer;
    connection.max_payload =
        std::min(peer.device.mtu, engine.device.address.mtu) - std::uint32_t{wire::kHeaderSize};
    if (connection.flow != nullptr) {
        connection.flow->destination = {connection.host->route, peer.device.port, peer.device.qkey};
    }
    return true;
}

// With a flow if `active`. Null if there is no memory.
Connection* add_connection_to(Engine& engine, const wire::Identity& peer, bool active) noexcept {
    Connection* connection = add_connection(engine);
    if (connection == nullptr) return nullptr;
    if (set_peer(*connection, peer) && (!active || activate(*connection) != nullptr)) {
        return connection;
    }
    destroy(*connection);
    return nullptr;
}

void set_partner(Flow& flow, wire::ConnectionId remote_id, Psn first_psn) noexcept {
    Connection& connection = flow.connection;
    connection.remote_id = remote_id;
    connection.engine.connections.by_remote_id.insert(connection);
    flow.rx.expect(first_psn);
    flow.acks = AckSchedule{first_psn};
    flow.seen_expected = first_psn;
}

void pair(Flow& flow, wire::ConnectionId remote_id, Psn first_psn) noexcept {
    leave_handshake_queues(flow.connection);
    flow.connection.handshake.pair();
    set_partner(flow, remote_id, first_psn);
    flow.wants_repeat = true;
    wake_now(flow);
}

void start_request(Flow& flow) noexcept {
    flow.holds_request_slot = true;
    ++flow.connection.engine.started_requests;
    flow.wants_repeat = true;
    wake(flow);
    send_control(flow, false);
}

void on_established(Flow& flow) noexcept {
    Connection& connection = flow.connection;
    leave_handshake_queues(connection);
    flow.wants_repeat = false;
    flow.liveness.on_progress();
    connection.idle_since = connection.engine.time.last();
    connection.engine.log->write(LogLevel::kDebug, "connected to peer %s",
                                 describe(connection.peer.device).data());
    if (!connection.announced) post_notice(flow);
    complete_acknowledged(flow);  // a flush may have waited for nothing else
    wake_now(flow);
}

// Data is posted without a look at the route, so no handshake may end before there is one.
bool lacks_route(Connection& connection) noexcept {
    return !connection.handshake.established() && connection.host != nullptr &&
           !connection.engine.routes.resolve(*connection.host);
}

// The user wants the connection that the peer has asked for already.
void claim(Connection& connection) noexcept {
    if (is_half_open(connection)) {
        leave_handshake_queues(connection);
        connection.flow->liveness.on_progress();
        connection.flow->wants_repeat = true;
        wake(*connection.flow);
    }
    connection.owner = Owner::kUser;
    connection.may_restart = connection.announced = true;
}

// A flood of requests displaces only those that have had time to finish.
bool make_half_open_room(Engine& engine) noexcept {
    if (engine.half_open_count < engine.config.max_half_open) return true;
    Connection& oldest = engine.half_open.front();
    const Nanos grace = std::min(kLongestHalfOpenGrace, engine.peer_timeout() / 4);
    if (engine.time.last() - oldest.idle_since < grace) return false;
    fail(oldest, Cause::kNeverAnswered);
    return true;
}

Flow* accept_request(Engine& engine, const wire::Control& request) noexcept {
    const wire::Hello& hello = request.hello;
    if (const Error error = check_can_add(engine)) {
        const bool full = error.status() == Status::kLimitReached;
        send_reset(engine, request, full ? wire::Reason::kRefused : wire::Reason::kClosed);
        return nullptr;
    }
    if (engine.datapath->check_reachable(hello.sender.device) || !make_half_open_room(engine)) {
        return nullptr;
    }
    Connection* connection = add_connection_to(engine, hello.sender, true);
    if (connection == nullptr) return nullptr;
    connection->owner = Owner::kLibrary;
    connection->announced = false;
    connection->idle_since = engine.time.last();
    pair(*connection->flow, hello.sender_connection, hello.first_psn);
    engine.half_open.push_back(*connection);
    ++engine.half_open_count;
    return connection->flow;
}

// The peer repeats itself, so it has missed our answer and is stalled until it gets one.
void on_repeated_handshake(Flow& flow) noexcept {
    ++flow.connection.engine.counters.dropped_duplicate;
    flow.wants_ack_request = true;
    wake_now(flow);
}

Flow* route_request(Engine& engine, const wire::Control& request) noexcept {
    const wire::Hello& hello = request.hello;
    ConnectionTable& table = engine.connections;
    Connection* known =
        table.by_remote_id.find({hello.sender.incarnation, hello.sender_connection});
    if (known != nullptr && known->failed() && !known->handshake.established()) {
        // The peer has not paired with it, and so would ignore its close.
        table.by_remote_id.erase(*known);
    } else if (known != nullptr) {
        Flow* flow = activate(*known);
        if (flow != nullptr) on_repeated_handshake(*flow);
        return flow;
    }
    if ((hello.flags & wire::Hello::kShared) == 0) return accept_request(engine, request);

    Connection* ours = table.shared.find({hello.sender.incarnation});
    if (ours != nullptr && ours->peer == hello.sender && !ours->handshake.has_partner()) {
        Flow* flow = activate(*ours);
        if (flow != nullptr) pair(*flow, hello.sender_connection, hello.first_psn);
        return flow;
    }
    Flow* flow = accept_request(engine, request);
    if (flow != nullptr) {
        // The peer has left the one that we shared, though we may not have heard yet.
        if (ours != nullptr) table.shared.erase(*ours);
        table.shared.insert(flow->connection);
    }
    return flow;
}

}  // namespace

Result<wire::AddressFields> read_reachable(const Engine& engine, const Address& address) noexcept {
    if (engine.closing) return closing_error();
    auto fields = wire::read_address(address.bytes());
    if (!fields) return fields;
    if (const Error error = engine.datapath->check_reachable(fields->identity.device)) return error;
    return fields;
}

Result<Endpoint*> connect_to_iface(Engine& engine, const Address& peer) noexcept {
    const auto fields = read_reachable(engine, peer);
    if (!fields) return fields.error();
    if (fields->connection != 0) {
        return Error{Status::kInvalidArgument,
                     "this is the address of an endpoint: pass it to Endpoint::connect(), or use "
                     "the peer's Iface::address()"};
    }
    Connection* shared = engine.connections.shared.find({fields->identity.incarnation});
    if (shared != nullptr && shared->owner == Owner::kLibrary && shared->peer == fields->identity) {
        claim(*shared);
        return shared;
    }

    if (const Error error = check_can_add(engine)) return error;
    const bool start_now =
        engine.started_requests < kMostStartedRequests && engine.unstarted_requests.empty();
    Connection* connection = add_connection_to(engine, fields->identity, start_now);
    if (connection == nullptr) return out_of_memory();
    connection->may_restart = true;
    connection->handshake.request();
    if (shared == nullptr) engine.connections.shared.insert(*connection);
    if (start_now) {
        start_request(*connection->flow);
    } else {
        engine.unstarted_requests.push_back(*connection);
    }
    return connection;
}

Result<Endpoint*> create_unconnected(Engine& engine) noexcept {
    if (const Error error = check_can_add(engine)) return error;
    Connection* connection = add_connection(engine);
    if (connection == nullptr) return out_of_memory();
    return connection;
}

Error connect_to_endpoint(Connection& connection, const Address& peer) noexcept {
    if (connection.failed() || connection.handshake.state() != Handshake::State::kUnconnected) {
        return Error{Status::kInvalidState,
                     "the endpoint has been connected or canceled before: take a new one from "
                     "create_endpoint()"};
    }
    const auto fields = read_reachable(connection.engine, peer);
    if (!fields) return fields.error();
    if (fields->connection == 0) {
        return Error{Status::kInvalidArgument,
                     "this is the address of an interface: pass it to Iface::connect(), or use the "
                     "peer's Endpoint::address()"};
    }
    Flow* flow = activate(connection);
    if (flow == nullptr || !set_peer(connection, fields->identity)) return out_of_memory();
    pair(*flow, fields->connection, fields->first_psn);
    send_control(*flow, false);
    return {};
}

void on_connect_request(Engine& engine, const wire::Control& request) noexcept {
    Flow* flow = route_request(engine, request);
    if (flow == nullptr) {
        ++engine.counters.dropped_refused;
        return;
    }
    flow->acks.on_stamp(wire::Stamp{request.header.psn.raw()}, engine.drained_at);
}

bool on_greeting(Flow& flow, const wire::Control& greeting) noexcept {
    Connection& connection = flow.connection;
    if (lacks_route(connection)) return false;
    const wire::Hello& hello = greeting.hello;
    const bool had_partner = connection.handshake.has_partner();
    const bool from_peer = hello.sender == connection.peer;
    const auto outcome =
        from_peer || connection.host == nullptr
            ? connection.handshake.on_greeting(hello.sender_connection == connection.remote_id)
            : Handshake::Outcome::kStranger;
    switch (outcome) {
        case Handshake::Outcome::kStranger:
            send_reset(connection.engine, greeting, wire::Reason::kUnknownConnection);
            [[fallthrough]];
        case Handshake::Outcome::kTooEarly:
            return false;
        case Handshake::Outcome::kEstablished:
            if (!had_partner) set_partner(flow, hello.sender_connection, hello.first_psn);
            on_established(flow);
            break;
        case Handshake::Outcome::kKnown:
            if (greeting.header.type == wire::Type::kConnectReply) on_repeated_handshake(flow);
            break;
    }
    flow.acks.on_stamp(wire::Stamp{greeting.header.psn.raw()}, connection.engine.drained_at);
    flow.acks.hurry();
    return true;
}

bool on_traffic(Flow& flow) noexcept {
    if (lacks_route(flow.connection)) return false;
    const auto outcome = flow.connection.handshake.on_traffic();
    if (outcome == Handshake::Outcome::kEstablished) on_established(flow);
    return outcome != Handshake::Outcome::kStranger;
}

void restart_handshake(Flow& flow) noexcept {
    Connection& connection = flow.connection;
    ConnectionTable& table = connection.engine.connections;
    table.by_remote_id.erase(connection);
    table.shared.erase(connection);  // so that it cannot pair with a stale request again
    table.renew_id(connection);
    connection.remote_id = 0;
    connection.handshake.request();
    flow.wants_ack_request = false;
    flow.wants_repeat = true;
    flow.liveness.on_progress();
    wake_now(flow);
}

bool can_start_request(const Engine& engine) noexcept {
    return !engine.unstarted_requests.empty() && engine.started_requests < kMostStartedRequests;
}

void start_requests(Engine& engine) noexcept {
    while (can_start_request(engine)) {
        Flow* flow = activate(engine.unstarted_requests.front());
        if (flow == nullptr) return;
        engine.unstarted_requests.pop_front();
        start_request(*flow);
    }
}

bool is_unstarted(const Connection& connection) noexcept {
    return is_linked<Connection>(connection) && !connection.handshake.has_partner();
}

bool is_half_open(const Connection& connection) noexcept {
    return is_linked<Connection>(connection) && !connection.announced;
}

void leave_handshake_queues(Connection& connection) noexcept {
    Engine& engine = connection.engine;
    if (is_half_open(connection)) --engine.half_open_count;
    unlink<Connection>(connection);
    if (connection.flow != nullptr && std::exchange(connection.flow->holds_request_slot, false)) {
        --engine.started_requests;
    }
}

}  // namespace uct_ud
