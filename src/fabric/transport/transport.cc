#include "fabric/transport/transport.h"

#include <poll.h>

#include <utility>

namespace uct_ud::fabric {
namespace {

/// A program that only sends must still take in the acknowledgements that open the window.
constexpr unsigned kQueuedPerPoll = 32;
/// A program that polls another endpoint of the domain leaves the lock only for moments.
constexpr unsigned kTriesForLock = 4096;
/// So that a close notices the end of Config::linger.
constexpr int kLongestSleepMs = 10;

}  // namespace

Transport::Transport(Domain& domain, Iface::Ptr iface, const Reporters& reporters,
                     const fi_info& info) noexcept
    : domain_{domain},
      iface_{std::move(iface)},
      matcher_{std::in_place, domain.heap(), reporters[FI_RECV],
               has_any(info.caps, FI_SOURCE) ? &peers_ : nullptr},
      transfers_{*iface_, domain.heap(), domain.regions()},
      services_{domain.heap(),
                domain.regions(),
                reporters,
                *matcher_,
                transfers_,
                info.tx_attr != nullptr && has_any(info.tx_attr->msg_order, kOrderAfterSends)},
      connections_{*iface_, peers_, services_, domain.config()} {
    const auto on_log = [](void*, LogLevel level, const char* text) { log(level, text); };
    iface_->set_log_handler(log_level(), on_log, nullptr);
}

bool Transport::Deputy::try_lock() noexcept {
    for (unsigned tries = 0; tries < kTriesForLock; ++tries) {
        if (transport_.domain_.worker().try_lock()) return true;
    }
    return false;
}

void Transport::enable() noexcept {
    if (!std::exchange(enabled_, true)) transfers_.start();
    iface_->set_stand_in(&deputy_);
}

int Transport::take_over() noexcept {
    batch_.reset();
    const Status status = enabled_ ? iface_->hand_over() : Status::kOk;
    if (!is_error(status)) return 0;
    return refuse({status, "the domain's thread cannot take over: %s", to_string(status)});
}

void Transport::disable() noexcept {
    batch_.reset();
    iface_->set_stand_in(nullptr);
    connections_.begin_closing();
    peers_.unbind();
}

void Transport::close() noexcept {
    const bool sent_all = send_backlog();
    {
        const auto lock = domain_.lock();
        transfers_.stop();
        connections_.dissolve();
        matcher_->clear();
        matcher_.reset();
    }
    // No callback reaches the domain now, so this waits without holding it up.
    const Status status = iface_.release()->close();
    {
        const auto lock = domain_.lock();
        transfers_.clear();
    }
    const bool timed_out = status == Status::kTimedOut && domain_.config().linger == kAutoTime;
    if (timed_out || status == Status::kUnreachable) {
        tell_of_loss(
            "an endpoint was closed, and a peer had died or was silent for UCTUD_PEER_TIMEOUT");
    } else if (status != Status::kOk || !sent_all) {
        log(LogLevel::kWarning, "closed an endpoint before its peers had taken all that it sent");
    }
}

bool Transport::send_backlog() noexcept {
    // A peer that takes nothing fails its connection, so this ends without a limit too.
    const std::chrono::nanoseconds linger = domain_.config().linger;
    const std::chrono::nanoseconds limit =
        linger == kAutoTime ? std::chrono::nanoseconds::max() : linger;
    const auto start = std::chrono::steady_clock::now();
    for (auto lock = domain_.lock(); connections_.have_unsent();) {
        if (std::chrono::steady_clock::now() - start >= limit) return false;
        const bool sleeps = !progress() && !services_.has_stalled && iface_->arm() == Status::kOk;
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
    batch_.reset();
    queued_since_poll_ = 0;
    if (services_.has_paused || services_.has_stalled) [[unlikely]] {
        services_.is_flooded = false;
        connections_.revisit();
    }
    return iface_->progress() != 0;
}

bool Transport::progress_unattended() noexcept {
    batch_.reset();
    const bool had_paused = services_.has_paused;
    const CompletionQueue* queue = services_.reporters[FI_RECV].queue;
    const bool is_flooded = queue != nullptr && queue->unread_bytes() > kPauseBytes;
    services_.unattended = true;
    if (std::exchange(services_.is_flooded, is_flooded) != is_flooded || services_.has_stalled) {
        connections_.revisit();
    }
    const bool busy = iface_->progress() != 0;
    services_.unattended = false;
    // A sleeper may be waiting for a later message. Its next poll lets the peers go on.
    if (services_.has_paused && !had_paused) services_.reporters.wake_sleepers();
    return busy || services_.has_stalled;
}

[[gnu::noinline]] int Transport::queue(Peer& peer, Request request) {
    if (peer.initiator == nullptr) connections_.connect(peer);
    if (peer.initiator != nullptr) {
        const int outcome = peer.initiator->submit(request);
        const bool waits = peer.initiator->backlog() != 0;
        if (outcome != 0 || (waits && ++queued_since_poll_ == kQueuedPerPoll)) progress();
        return outcome;
    }
    if (!has_any(request.flags, FI_COMPLETION)) return -peer.why().error;
    services_.reporters[request.nature].fail(request.entry(), peer.why());
    return 0;
}

int Transport::receive(fi_addr_t source, const ReceiveRequest& request) {
    const int outcome = post(source, request);
    if (services_.has_decided) [[unlikely]]
        announce_decisions();
    return outcome;
}

[[gnu::noinline]] void Transport::announce_decisions() noexcept {
    services_.has_decided = false;
    progress();
}

int Transport::post(fi_addr_t source, const ReceiveRequest& request) {
    if ((request.flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM) [[unlikely]]
        return matcher_->take_claimed(request) ? 0 : -FI_EINVAL;
    Peer* peer = nullptr;
    if (source != FI_ADDR_UNSPEC) {
        if (const int error = peers_.learn(source)) return error;
        peer = peers_.at(source);
    }
    if (has_any(request.flags, FI_PEEK)) [[unlikely]]
        return peek(request, peer);
    if (peer != nullptr && peer->connections.empty()) [[unlikely]]
        connections_.watch(*peer);
    matcher_->post(request, peer);
    return 0;
}

[[gnu::noinline]] int Transport::peek(const ReceiveRequest& request, Peer* source) {
    if (source != nullptr && !source->gone()) connections_.watch(*source);
    progress();
    if (matcher_->peek(request, source)) return 0;
    // Not as an error entry, which a program that probes in a loop may take for a miss.
    const int error = to_errno(source->failure);
    connections_.watch(*source);
    return -error;
}

}  // namespace uct_ud::fabric
