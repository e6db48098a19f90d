#include "fabric/transport.h"

#include <utility>

#include "fabric/object.h"
#include "fabric/provider.h"

namespace uct_ud::fabric {

Transport::Transport(Iface::Ptr iface, void* endpoint_context) noexcept
    : iface_{std::move(iface)},
      sends_{.endpoint_context = endpoint_context},
      receives_{.endpoint_context = endpoint_context} {
    const auto on_log = [](void*, LogLevel level, const char* text) { log(level, text); };
    const auto on_accept = [](void* self, Endpoint& endpoint) {
        const int outcome = guarded([&] {
            static_cast<Transport*>(self)->add_connection(endpoint);
            return 0;
        });
        if (outcome != 0) log(LogLevel::kError, "out of memory: refused a peer's connection");
    };
    iface_->set_log_handler(log_level(), on_log, nullptr);
    iface_->set_accept_handler(on_accept, this);
    Connection::install_handlers(*iface_);
}

Transport::~Transport() {
    // First, as it runs the completions of sends and receives that are under way.
    if (iface_.release()->close() != Status::kOk) {
        log(LogLevel::kWarning,
            "closed an endpoint with sends unacknowledged: wait for them with "
            "FI_TRANSMIT_COMPLETE, or raise UCTUD_LINGER");
    }
    connections_.clear_and_dispose(std::default_delete<Connection>{});
}

int Transport::send(fi_addr_t destination, const SendRequest& request) {
    Peer* peer = peer_at(destination);
    if (peer == nullptr) return -FI_EINVAL;
    if (peer->sender == nullptr) connect(*peer);
    const Status loss = std::exchange(peer->unreported_loss, Status::kOk);
    if (peer->sender != nullptr && loss == Status::kOk) {
        const int outcome = peer->sender->send(request);
        if (outcome == -FI_EAGAIN) progress();
        return outcome;
    }
    const Status failure = loss != Status::kOk ? loss : peer->failure;
    if ((request.flags & FI_COMPLETION) == 0) return -to_errno(failure);
    sends_.fail(request.entry(), Failure::of(failure, peer->failure_text.c_str()));
    return 0;
}

int Transport::receive(fi_addr_t source, const ReceiveRequest& request) {
    if ((request.flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM) {
        return matcher_.take_claimed(request) ? 0 : -FI_EINVAL;
    }
    Peer* peer = nullptr;
    if (source != FI_ADDR_UNSPEC) {
        peer = peer_at(source);
        if (peer == nullptr) return -FI_EINVAL;
    }
    // Without a connection we would never learn that the peer has died.
    if (peer != nullptr && peer->sender == nullptr) connect(*peer);
    if ((request.flags & FI_PEEK) != 0) {
        progress();
        // Not as an error entry, which a program that probes in a loop may take for a miss.
        return matcher_.peek(request, peer) ? 0 : -to_errno(peer->failure);
    }
    matcher_.post(request, peer);
    return 0;
}

void Transport::forget(fi_addr_t index) noexcept {
    if (index >= peer_by_index_.size() || !peer_by_index_[index]) return;
    peer_by_index_[index]->failure = Status::kOk;
    peer_by_index_[index]->unreported_loss = Status::kOk;
    peer_by_index_[index].reset();
}

Peer* Transport::peer_at(fi_addr_t index) {
    if (index < peer_by_index_.size() && peer_by_index_[index]) return peer_by_index_[index].get();
    const Address* address = addresses_->find(index);
    if (address == nullptr) return nullptr;
    if (index >= peer_by_index_.size()) peer_by_index_.resize(index + 1);
    peer_by_index_[index] = peer_named(*address);
    return peer_by_index_[index].get();
}

PeerRef Transport::peer_named(const Address& address) {
    if (const auto known = peers_.find(address); known != peers_.end()) return &*known;
    PeerRef peer{new Peer{address}};
    peers_.insert(*peer);
    return peer;
}

void Transport::connect(Peer& peer) {
    if (peer.failure != Status::kOk) return;
    const Result<Endpoint*> endpoint = iface_->connect(peer.address);
    if (endpoint) {
        add_connection(**endpoint);
        return;
    }
    log(LogLevel::kWarning, endpoint.error().message());
    peer.failure_text = endpoint.error().message();
    peer.failure = endpoint.status();
}

void Transport::add_connection(Endpoint& endpoint) {
    // connect() may have returned it before its accept handler ran.
    if (endpoint.user_data() != nullptr) return;
    try {
        connections_.push_back(*new Connection{endpoint, peer_named(endpoint.peer_address()),
                                               matcher_, sends_, wants_retry_});
    } catch (const std::bad_alloc&) {
        static_cast<void>(endpoint.close(CloseMode::kCancel));
        throw;
    }
}

void Transport::retry_aborts() noexcept {
    wants_retry_ = false;
    for (auto next = connections_.begin(); next != connections_.end();) (next++)->retry_abort();
}

}  // namespace uct_ud::fabric
