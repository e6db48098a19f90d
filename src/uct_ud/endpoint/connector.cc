#include "uct_ud/endpoint/connector.h"

namespace uct_ud {
namespace {

using Phase = Lifecycle::Phase;
using Outcome = Lifecycle::Outcome;

constexpr Nanos kLongestHalfOpenGrace = kSecond;

Error out_of_memory() noexcept {
    return Error{Status::kNoMemory, "out of memory for an endpoint: free some, or close others"};
}

Cause cause_of_lookup(Status status) noexcept {
    if (status == Status::kTimedOut) return Cause::kListenerSilent;
    if (status == Status::kVersionMismatch) return Cause::kListenerVersion;
    if (status == Status::kPeerRestarted) return Cause::kPeerRestarted;
    return status == Status::kNoMemory ? Cause::kNoMemory : Cause::kListenerUnreachable;
}

// A listener on one address keeps its connections there, if that is one of the interface's own.
Approach approach_of(const Referral& referral) noexcept {
    const auto fields = wire::read_address(referral.iface.bytes());
    if (!fields || !referral.host || fields->identity.device.link != LinkKind::kUdp) return {};
    const DeviceAddress& peer = fields->identity.device;
    const DeviceAddress dialed{.host = *referral.host, .port = peer.port, .mtu = peer.mtu};
    const bool stays =
        referral.is_only_host && std::ranges::count(host_addresses_of(peer), dialed.host) > 0;
    return {Approach::Kind::kDial, dialed,
            stays ? static_cast<std::uint32_t>(wire::fingerprint(dialed)) | 1U : 0};
}

Approach approach_of(const wire::Control& request) noexcept {
    if (request.source == nullptr || request.hello.sender.device.link != LinkKind::kUdp)
        return {Approach::Kind::kAccept};
    return {Approach::Kind::kAccept, *request.source, request.hello.network};
}

}  // namespace

Result<wire::AddressFields> Connector::read_reachable(const Address& address,
                                                      const Approach& approach) const noexcept {
    auto fields = wire::read_address(address.bytes());
    if (!fields) return fields;
    if (const Error error = port_.remotes().check_reachable(fields->identity.device, approach))
        return error;
    return fields;
}

// Null if there is no memory.
Connection* Connector::create_to(const wire::AddressFields& peer, bool with_flow,
                                 const Approach& approach) noexcept {
    Connection* connection = endpoints_.create();
    if (connection == nullptr) return nullptr;
    if (endpoints_.locate(*connection, peer, approach) &&
        (!with_flow || endpoints_.activate(*connection) != nullptr)) {
        return connection;
    }
    endpoints_.destroy(*connection);
    return nullptr;
}

Result<wire::AddressFields> Connector::read_iface(const Address& address,
                                                  const Approach& approach) const noexcept {
    const auto fields = read_reachable(address, approach);
    if (!fields || fields->connection == 0) return fields;
    return Error{Status::kInvalidArgument,
                 "this is the address of an endpoint: pass it to Endpoint::connect(), or use the "
                 "peer's Iface::address()"};
}

Result<Endpoint*> Connector::connect_to_iface(const Address& peer) noexcept {
    if (endpoints_.is_closing()) return closing_error();
    const auto fields = read_iface(peer);
    if (!fields) return fields.error();
    Connection* shared = endpoints_.table().find_shared(fields->identity);
    if (shared != nullptr && shared->lifecycle().library_owns() && shared->is(fields->identity)) {
        claim(*shared);
        return shared;
    }
    if (const Error error = endpoints_.check_can_create()) return error;
    HandshakeLimits& handshakes = endpoints_.handshakes();
    const bool start_now = handshakes.has_free_slot() && !handshakes.has_queued();
    Connection* connection = create_to(*fields, start_now);
    if (connection == nullptr) return out_of_memory();
    connection->lifecycle().on_connect_to_iface();
    if (shared == nullptr) endpoints_.table().share(*connection);
    handshakes.queue(*connection);
    if (start_now) start_request(*connection->flow());
    return connection;
}

Result<Endpoint*> Connector::connect_with_data(const Address& peer,
                                               std::span<const std::byte> private_data) noexcept {
    if (endpoints_.is_closing()) return closing_error();
    if (const auto fields = read_iface(peer); !fields) return fields.error();
    const auto connection = create_locating(private_data);
    if (!connection) return connection.error();
    on_located(**connection, Referral{peer});
    return *connection;
}

Result<Connection*> Connector::create_locating(std::span<const std::byte> private_data) noexcept {
    if (private_data.size() > kMaxPrivateData) {
        return Error{Status::kTooLarge,
                     "%zu bytes of private data are more than %zu: send the rest in a message",
                     private_data.size(), kMaxPrivateData};
    }
    const Result<Endpoint*> created = create_unconnected();
    if (!created) return created.error();
    auto* connection = static_cast<Connection*>(*created);
    if (!connection->note().assign(private_data)) {
        endpoints_.destroy(*connection);
        return out_of_memory();
    }
    // Without credit no message is accepted, which might not fit the peer or go before the INTRO.
    connection->save({.next_psn = connection->checkpoint().next_psn, .credit = 0});
    connection->assume_mtu(port_.device().address.mtu);
    connection->lifecycle().on_dial();
    endpoints_.handshakes().add_locating(*connection);
    return connection;
}

void Connector::on_located(Connection& connection, const Result<Referral>& found) noexcept {
    const Approach approach = found ? approach_of(*found) : Approach{};
    const auto fields = found ? read_iface(found->iface, approach) : found.error();
    if (!fields) {
        const std::string_view why = fields.error().message();
        const bool noted = connection.note().assign(std::as_bytes(std::span{why}));
        return endpoints_.end(connection,
                              noted ? cause_of_lookup(fields.status()) : Cause::kNoMemory);
    }
    if (!endpoints_.locate(connection, *fields, approach)) {
        return endpoints_.end(connection, Cause::kNoMemory);
    }
    endpoints_.handshakes().leave(connection);
    connection.lifecycle().on_connect_to_iface();
    endpoints_.handshakes().queue(connection);
}

// The user wants the connection that the peer has asked for already.
void Connector::claim(Connection& connection) noexcept {
    if (connection.lifecycle().phase() == Phase::kHalfOpen) {
        endpoints_.handshakes().leave(connection);
        connection.flow()->liveness().on_progress();
        connection.flow()->wake();
    }
    connection.lifecycle().on_claim();
}

void Connector::start_request(Flow& flow) noexcept {
    endpoints_.handshakes().give_slot(flow.connection());
    flow.lifecycle().on_slot();
    flow.wake();
    flow.send_control();
}

void Connector::start_requests() noexcept {
    const BatchScope batch{port_.tx(), true};
    while (Connection* connection = endpoints_.handshakes().next_to_start()) {
        Flow* flow = endpoints_.activate(*connection);
        if (flow == nullptr) return;
        start_request(*flow);
    }
}

Result<Endpoint*> Connector::create_unconnected() noexcept {
    if (const Error error = endpoints_.check_can_create()) return error;
    Connection* connection = endpoints_.create();
    if (connection == nullptr) return out_of_memory();
    return connection;
}

Error Connector::connect_to_endpoint(Connection& connection, const Address& peer) noexcept {
    if (connection.lifecycle().phase() != Phase::kUnconnected) {
        return Error{Status::kInvalidState,
                     "the endpoint has been connected or canceled before: take a new one from "
                     "create_endpoint()"};
    }
    if (endpoints_.is_closing()) return closing_error();
    const auto fields = read_reachable(peer);
    if (!fields) return fields.error();
    if (fields->connection == 0) {
        return Error{Status::kInvalidArgument,
                     "this is the address of an interface: pass it to Iface::connect(), or use the "
                     "peer's Endpoint::address()"};
    }
    Flow* flow = endpoints_.activate(connection);
    if (flow == nullptr || !endpoints_.locate(connection, *fields)) return out_of_memory();
    connection.lifecycle().on_connect_to_endpoint();
    set_partner(*flow, fields->connection, fields->first_psn);
    flow->send_control();
    return {};
}

void Connector::set_partner(Flow& flow, wire::ConnectionId remote_id, Psn first_psn) noexcept {
    endpoints_.table().set_partner(flow.connection(), remote_id);
    flow.receiver().start_at(first_psn);
    flow.wake_now();
}

// A flood of requests displaces only those that have had time to finish.
bool Connector::make_half_open_room() noexcept {
    HandshakeLimits& handshakes = endpoints_.handshakes();
    if (handshakes.half_open_count() < port_.config().max_half_open) return true;
    Connection& oldest = handshakes.oldest_half_open();
    const Nanos grace = std::min(kLongestHalfOpenGrace, port_.peer_timeout() / 4);
    if (port_.time().last() - oldest.idle_since() < grace) return false;
    endpoints_.end(oldest, Cause::kNeverAnswered);
    return true;
}

Flow* Connector::accept_request(const wire::Control& request) noexcept {
    const wire::Hello& hello = request.hello;
    if (endpoints_.is_draining()) {
        port_.resets().send(request, wire::Reason::kDrained);
        return nullptr;
    }
    if (const Error error = endpoints_.check_can_create()) {
        const bool full = error.status() == Status::kLimitReached;
        port_.resets().send(request, full ? wire::Reason::kRefused : wire::Reason::kClosed);
        return nullptr;
    }
    const Approach approach = approach_of(request);
    if (port_.remotes().check_reachable(hello.sender.device, approach) || !make_half_open_room()) {
        return nullptr;
    }
    Connection* connection = create_to({hello.sender}, true, approach);
    if (connection == nullptr) return nullptr;
    connection->touch(port_.time().last());
    connection->lifecycle().on_new_request((hello.flags & wire::Hello::kIntroduces) != 0);
    endpoints_.handshakes().add_half_open(*connection);
    set_partner(*connection->flow(), hello.sender_connection, hello.first_psn);
    return connection->flow();
}

void Connector::on_repeated_handshake(Flow& flow) noexcept {
    ++port_.counters().dropped_duplicate;
    flow.lifecycle().on_repeated_handshake();
    flow.suspect_home();
    flow.wake_now();
}

// Returns the flow that answers the request, if any.
Flow* Connector::route_request(const wire::Control& request) noexcept {
    const wire::Hello& hello = request.hello;
    ConnectionTable& table = endpoints_.table();
    Connection* known = table.find_partner_of(hello);
    if (known != nullptr && known->lifecycle().has_ended() &&
        !known->lifecycle().was_established()) {
        table.forget_partner(*known);  // the peer has not paired, and so would ignore its CLOSE
    } else if (known != nullptr) {
        Flow* flow = endpoints_.activate(*known);
        if (flow != nullptr) on_repeated_handshake(*flow);
        return flow;
    }
    if ((hello.flags & (wire::Hello::kShared | wire::Hello::kIntroduces)) != wire::Hello::kShared)
        return accept_request(request);

    Connection* ours = table.find_shared(hello.sender);
    if (ours != nullptr && ours->is(hello.sender) && !ours->lifecycle().has_partner()) {
        Flow* flow = endpoints_.activate(*ours);
        if (flow == nullptr) return nullptr;
        endpoints_.handshakes().leave(*ours);
        ours->lifecycle().on_crossing_request();
        set_partner(*flow, hello.sender_connection, hello.first_psn);
        return flow;
    }
    Flow* flow = accept_request(request);
    if (flow != nullptr) {
        // The peer has left the one that we shared, though we may not have heard yet.
        if (ours != nullptr) table.unshare(*ours);
        table.share(flow->connection());
    }
    return flow;
}

void Connector::on_request(const wire::Control& request) noexcept {
    if (Flow* flow = route_request(request)) {
        if (Remote* const remote = flow->peer().way().remote()) remote->on_request();
        flow->note_origin(request);
        flow->note_paths(request.report);
        flow->receiver().on_stamp(wire::Stamp{request.header.psn.raw()});
    } else {
        ++port_.counters().dropped_refused;
    }
}

// Data is posted without a look at the route, so no handshake may end before there is one.
bool Connector::lacks_route(const Flow& flow) noexcept {
    return flow.lifecycle().is_connecting() && !port_.routes().resolve(flow.peer().way().host());
}

Cause Connector::send_intro(Flow& flow) noexcept {
    if (!flow.sender().enter_intro(flow.peer().note().bytes())) return Cause::kNoMemory;
    flow.peer().note().clear();
    flow.completions().extend_to_window();  // a flush tells whether the peer accepted
    return Cause::kNone;
}

void Connector::on_established(Flow& flow, Phase before) noexcept {
    endpoints_.handshakes().leave(flow.connection(), before);
    port_.remotes().on_handshake(flow.peer().way(), before != Phase::kHalfOpen);
    flow.liveness().on_progress();
    flow.peer().touch(port_.time().last());
    if (port_.log().wants(LogLevel::kDebug)) {
        port_.log().write(LogLevel::kDebug, "connected to peer %s",
                          flow.peer().process().describe().data());
    }
    if (!flow.lifecycle().is_shown()) flow.post_notice();
    flow.completions().on_ack();  // a flush may have waited for nothing else
    flow.wake_now();
}

bool Connector::on_greeting(Flow& flow, const wire::Control& greeting) noexcept {
    const Lifecycle before = flow.lifecycle();
    if (before.phase() == Phase::kLocating || lacks_route(flow)) return false;
    const wire::Hello& hello = greeting.hello;
    const bool from_peer = !flow.peer().way() || flow.peer().is(hello.sender);
    const bool from_partner = hello.sender_connection == flow.peer().remote_id();
    Cause cause = Cause::kNone;
    switch (from_peer ? flow.lifecycle().on_greeting(from_partner) : Outcome::kStranger) {
        case Outcome::kStranger:
            port_.resets().send(greeting, wire::Reason::kUnknownConnection);
            [[fallthrough]];
        case Outcome::kTooEarly:
            return false;
        case Outcome::kEstablished:
            if (!before.has_partner()) set_partner(flow, hello.sender_connection, hello.first_psn);
            flow.note_origin(greeting);  // for the log
            if (before.introduces()) cause = send_intro(flow);
            on_established(flow, before.phase());
            break;
        case Outcome::kKnown:
            if (greeting.header.type == wire::Type::kConnectReply) on_repeated_handshake(flow);
            break;
    }
    flow.receiver().on_stamp(wire::Stamp{greeting.header.psn.raw()});
    if ((greeting.report.flags & wire::Report::kTrial) != 0) flow.receiver().keep_echo();
    flow.receiver().hurry_ack();
    flow.peer().touch(port_.time().last());  // the peer's keepalive makes ours needless
    endpoints_.end(flow.connection(), cause);
    return cause == Cause::kNone;
}

bool Connector::on_traffic(Flow& flow) noexcept {
    if (lacks_route(flow)) return false;
    const Phase before = flow.lifecycle().phase();
    const Outcome outcome = flow.lifecycle().on_traffic();
    if (outcome == Outcome::kEstablished) on_established(flow, before);
    return outcome != Outcome::kStranger;
}

bool Connector::on_stale_partner(Flow& flow) noexcept {
    if (!flow.lifecycle().on_stale_partner()) return false;
    ConnectionTable& table = endpoints_.table();
    table.forget_partner(flow.connection());
    table.unshare(flow.connection());  // so that it cannot pair with a stale request again
    table.renew_id(flow.connection());
    flow.peer().set_remote_id(0);
    flow.liveness().on_progress();
    flow.wake_now();
    return true;
}

}  // namespace uct_ud
