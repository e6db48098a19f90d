#include "fabric/transport/transport.h"

#include <poll.h>

#include <utility>

namespace uct_ud::fabric {
namespace {

/// A program that only sends must still take in the acknowledgements that open the window.
constexpr unsigned kQueuedPerPoll = 32;
/// So that a close notices the end of Config::linger.
constexpr int kLongestSleepMs = 10;

}  // namespace

Transport::Transport(Domain& domain, Iface::Ptr iface, const Reporters& reporters,
                     bool names_sources) noexcept
    : domain_{domain},
      iface_{std::move(iface)},
      matcher_{std::in_place, domain.heap(), reporters[FI_RECV], names_sources ? &peers_ : nullptr},
      services_{domain.heap(), domain.regions(), reporters, *matcher_},
      thread_{*iface_, directory_, domain.monitor(), *this, domain.config()} {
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
    Connection::install_handlers(*iface_, services_);
}

int Transport::enable() noexcept {
    const bool needs_thread = domain_.config().background_progress || directory_.fd() >= 0;
    const int result = needs_thread ? thread_.take_over() : 0;
    enabled_ = result == 0;
    return result;
}

void Transport::disable() noexcept {
    services_.closing = true;
    peers_.unbind();
}

void Transport::close() noexcept {
    thread_.stop();
    const bool sent_all = send_backlog();
    {
        const auto lock = domain_.lock();
        iface_->set_accept_handler(nullptr, nullptr);
        iface_->set_error_handler(nullptr, nullptr);
        while (!connections_.empty()) connections_.front().dissolve();
        matcher_->clear();
        matcher_.reset();
    }
    // No callback reaches the domain now, so this waits without holding it up.
    if (iface_.release()->close() != Status::kOk || !sent_all) {
        log(LogLevel::kWarning, "closed an endpoint before its peers had taken all that it sent");
    }
}

bool Transport::send_backlog() noexcept {
    // A peer that takes nothing fails its connection, so this ends without a limit too.
    const std::chrono::nanoseconds linger = domain_.config().linger;
    const auto start = std::chrono::steady_clock::now();
    for (auto lock = domain_.lock(); std::ranges::any_of(connections_, &Connection::has_unsent);) {
        if (linger != kAutoTime && std::chrono::steady_clock::now() - start >= linger) return false;
        const bool sleeps = !step_in_background() && iface_->arm() == Status::kOk;
        lock.unlock();
        if (sleeps) {
            pollfd interface{*iface_->event_fd(), POLLIN, 0};
            ::poll(&interface, 1, kLongestSleepMs);
        }
        lock.lock();
    }
    return true;
}

bool Transport::progress() noexcept {
    if (!enabled_) [[unlikely]]
        return false;
    thread_.on_application_poll();
    queued_since_poll_ = 0;
    if (services_.has_paused || services_.has_stalled) [[unlikely]]
        revisit_connections();
    return iface_->progress() != 0;
}

bool Transport::step_in_background() noexcept {
    services_.unattended = domain_.monitor().waiters == 0;
    if (services_.has_stalled) revisit_connections();
    const bool busy = iface_->progress() != 0;
    services_.unattended = false;
    return busy || services_.has_stalled;
}

[[gnu::noinline]] void Transport::revisit_connections() noexcept {
    services_.has_paused = services_.has_stalled = false;
    for (Connection& connection : connections_) connection.revisit();
}

[[gnu::noinline]] int Transport::queue(Peer& peer, Request request) {
    if (peer.initiator == nullptr) connect(peer);
    const Status loss = std::exchange(peer.unreported_loss, Status::kOk);
    if (peer.initiator != nullptr && loss == Status::kOk) {
        const int outcome = peer.initiator->submit(request);
        const bool waits = peer.initiator->backlog() != 0;
        if (outcome != 0 || (waits && ++queued_since_poll_ == kQueuedPerPoll)) progress();
        return outcome;
    }
    const Failure failure = loss != Status::kOk ? Failure::of(loss) : peer.why();
    if (!has_any(request.flags, FI_COMPLETION)) return -failure.error;
    services_.reporters[request.nature].fail(request.entry(), failure);
    return 0;
}

int Transport::receive(fi_addr_t source, const ReceiveRequest& request) {
    if ((request.flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM) [[unlikely]]
        return matcher_->take_claimed(request) ? 0 : -FI_EINVAL;
    Peer* peer = nullptr;
    if (source != FI_ADDR_UNSPEC) {
        if (const int error = peers_.learn(source)) return error;
        peer = peers_.at(source);
        // Without a connection we would never learn that the peer has died.
        if (peer->initiator == nullptr) [[unlikely]]
            connect(*peer);
    }
    if (has_any(request.flags, FI_PEEK)) [[unlikely]] {
        progress();
        // Not as an error entry, which a program that probes in a loop may take for a miss.
        return matcher_->peek(request, peer) ? 0 : -to_errno(peer->failure);
    }
    matcher_->post(request, peer);
    return 0;
}

[[gnu::noinline]] void Transport::connect(Peer& peer) {
    if (peer.failure != Status::kOk) return;
    const Result<Endpoint*> endpoint = iface_->connect(peer.address);
    if (endpoint) return add_connection(**endpoint);
    if (endpoint.status() == Status::kNoMemory) throw std::bad_alloc{};
    log(LogLevel::kWarning, endpoint.error().message());
    peer.failure_text = endpoint.error().message();
    peer.failure = endpoint.status();
}

void Transport::add_connection(Endpoint& endpoint) {
    // connect() may have returned it before its accept handler ran.
    if (endpoint.user_data() != nullptr) return;
    try {
        PeerRef peer = peers_.named(endpoint.peer_address());
        connections_.push_back(*new Connection{endpoint, std::move(peer), services_});
    } catch (const std::bad_alloc&) {
        static_cast<void>(endpoint.close(CloseMode::kCancel));
        throw;
    }
}

}  // namespace uct_ud::fabric
