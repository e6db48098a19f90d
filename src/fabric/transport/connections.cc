#include "fabric/transport/connections.h"

#include <algorithm>

namespace uct_ud::fabric {

Connections::Connections(Iface& iface, PeerTable& peers, Services& services,
                         const Config& config) noexcept
    : iface_{iface},
      peers_{peers},
      services_{services},
      timeout_{config.peer_timeout},
      patience_{config.keepalive == kAutoTime ? timeout_ : config.keepalive} {
    const auto accept = [](void* self, Endpoint& endpoint) {
        if (has_memory_for([&] { static_cast<Connections*>(self)->on_accept(endpoint); })) return;
        log(LogLevel::kError, "out of memory: refused a peer's connection");
    };
    const auto end = [](void* self, Endpoint& endpoint, const Error& error) {
        static_cast<Connections*>(self)->on_error(endpoint, error);
    };
    iface_.set_accept_handler(accept, this);
    iface_.set_error_handler(end, this);
    Connection::install_handlers(iface_, services_);
}

// A connection that was made for a receive serves only while it is young. Later its timeout may be
// nearly spent, or the peer may have given the handshake up while this process was stopped.
[[gnu::noinline]] void Connections::connect(Peer& peer) {
    if (peer.failure == Status::kOk && !peer.connections.empty()) {
        auto& newest = static_cast<Connection&>(peer.connections.back());
        if (newest.age() < timeout_ / 4) return newest.offer_to_send();
    }
    if (Connection* connection = open(peer)) connection->offer_to_send();
}

[[gnu::noinline]] void Connections::watch(Peer& peer) {
    if (peer.connections.empty()) open(peer);
}

Connection* Connections::open(Peer& peer) {
    if (std::exchange(peer.may_return, false)) peer.failure = Status::kOk;
    if (peer.failure != Status::kOk) return nullptr;
    const Result<Endpoint*> endpoint = iface_.connect(peer.address);
    if (endpoint) return &add(**endpoint);
    if (endpoint.status() == Status::kNoMemory) throw std::bad_alloc{};
    log(LogLevel::kWarning, endpoint.error().message());
    peer.fail(endpoint.error());
    return nullptr;
}

Connection& Connections::add(Endpoint& endpoint) try {
    if (void* known = endpoint.user_data()) return *static_cast<Connection*>(known);
    all_.push_back(*new Connection{endpoint, peers_.named(endpoint.peer_address()), services_});
    // Outside the thread's turn it cannot be paused, so the thread must find the flood anew.
    services_.is_flooded &= services_.unattended;
    if (services_.is_flooded) all_.back().revisit();
    return all_.back();
} catch (const std::bad_alloc&) {
    static_cast<void>(endpoint.close(CloseMode::kCancel));
    throw;
}

void Connections::on_accept(Endpoint& endpoint) {
    Connection& connection = add(endpoint);
    doubt_all(*connection.peer(), &connection);
    connection.offer_to_send();
}

void Connections::on_error(Endpoint& endpoint, const Error& error) noexcept {
    Connection* connection = Connection::of(endpoint);
    if (connection == nullptr) return;
    const PeerRef peer = connection->peer();
    connection->end(error);
    if (peer->failure != Status::kOk) {
        // Its receives fail only with its last connection.
        doubt_all(*peer, nullptr);
    } else if (peer->connections.empty() && !services_.closing) {
        on_lapse(*peer, error);
    }
}

void Connections::on_lapse(Peer& peer, const Error& error) noexcept {
    const bool is_silent = error.status() == Status::kTimedOut;
    if (is_silent) peer.silence += timeout_;
    if (is_silent && patience_.count() != 0 && peer.silence >= patience_) {
        log(LogLevel::kWarning, error.message());
        peer.fail(error);
        peer.may_return = true;
    } else if (services_.matcher.awaits(peer)) {
        // Without memory, the receives wait unwatched.
        has_memory_for([&] { watch(peer); });
    }
    if (peer.gone()) services_.matcher.fail_receives_from(peer);
}

void Connections::doubt_all(Peer& peer, const Connection* except) noexcept {
    for (auto& link : peer.connections) {
        if (&link != except) static_cast<Connection&>(link).doubt();
    }
}

[[gnu::noinline]] void Connections::revisit() noexcept {
    services_.has_paused = services_.has_stalled = false;
    for (Connection& connection : all_) connection.revisit();
}

void Connections::begin_closing() noexcept {
    services_.closing = true;
    revisit();
}

bool Connections::have_unsent() const noexcept {
    return std::ranges::any_of(all_, &Connection::has_unsent);
}

void Connections::dissolve() noexcept {
    iface_.set_accept_handler(nullptr, nullptr);
    iface_.set_error_handler(nullptr, nullptr);
    while (!all_.empty()) all_.front().dissolve();
}

}  // namespace uct_ud::fabric
