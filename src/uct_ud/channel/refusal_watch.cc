#include "uct_ud/channel/refusal_watch.h"

namespace uct_ud {
namespace {

// For another path to answer, or a firewall to finish loading its rules.
constexpr Nanos kSilenceAfterRefusal = 400 * kMillisecond;
// A host reports about one packet a second.
constexpr Nanos kLifeOfRefusal = 2 * kSecond;

// When a packet of the present silence left that was refused, or kNever. A stranger can quote
// neither a connection id nor both incarnations.
Nanos find_refusal(Port& port, const Peer& peer, Sender& sender, Nanos now) noexcept {
    const Way way = peer.way();
    const TxWindow& window = sender.window();
    Nanos first = kNever;
    for (const Refusal& refusal : port.datapath().refusals()) {
        const auto quote = wire::read_quote(std::span{refusal.start}.first(refusal.size));
        if (!quote || (!refusal.took_first_path && !way.host().is_open_to_spray()) ||
            (way.remote() != nullptr && !way.remote()->is_surely_at(refusal.to))) {
            continue;
        }
        const wire::Header& header = quote->header;
        Nanos sent_at = kNever;
        if (quote->sender == port.identity().incarnation && quote->target == peer.incarnation()) {
            sent_at = now - control_stamp(now).ahead_of(wire::Stamp{header.psn.raw()}) *
                                wire::kStampNanos;
        } else if (quote->sender == 0 && header.connection == peer.remote_id() &&
                   header.psn.ahead_of(window.acked()) < window.span()) {
            sent_at = now;
        }
        if (sent_at >= sender.liveness().silent_since() &&
            (way.remote() == nullptr || sent_at > way.remote()->answered_at()))
            first = std::min(first, sent_at);
    }
    Remote* const remote = way.remote();
    if (remote == nullptr) return first;
    if (first != kNever) remote->on_refused(first);
    const Nanos known = remote->refused_at();
    const bool is_current = now - known < kLifeOfRefusal && known > remote->answered_at();
    return is_current ? std::min(first, std::max(known, sender.liveness().silent_since())) : first;
}

}  // namespace

void RefusalWatch::look(Port& port, const Peer& peer, Sender& sender, Nanos now) noexcept {
    if (deadline(peer, sender.liveness()) == kNever)
        refused_at_ = find_refusal(port, peer, sender, now);
}

Nanos RefusalWatch::deadline(const Peer& peer, const Liveness& liveness) noexcept {
    if (refused_at_ == kNever) [[likely]]
        return kNever;
    const Remote* const remote = peer.way().remote();
    const bool is_outdated = liveness.deadline() == kNever ||
                             liveness.silent_since() > refused_at_ ||
                             (remote != nullptr && remote->answered_at() >= refused_at_);
    if (is_outdated) refused_at_ = kNever;
    return is_outdated ? kNever : refused_at_ + kSilenceAfterRefusal;
}

}  // namespace uct_ud
