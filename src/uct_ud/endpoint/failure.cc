#include "uct_ud/endpoint/failure.h"

namespace uct_ud {
namespace {

// For the causes whose text has no figures.
const char* what_the_peer_did(Cause cause) noexcept {
    switch (cause) {
        case Cause::kBadPacket:
            return "broke the protocol: use the same release of uct_ud on both sides";
        case Cause::kNoMemory:
            return "was dropped for lack of memory here: free some";
        case Cause::kBothClosing:
        case Cause::kPeerClosed:
            return "closed the connection: close this endpoint, and connect again if needed";
        case Cause::kPeerAbandoned:
            return "closed the connection and gave up messages that it had accepted for us: call "
                   "progress() and answer offers sooner, or have it close gracefully";
        case Cause::kPeerDrained:
            return "is shutting down, and has answered all that it took: send the rest to another "
                   "server, or to this one once it has restarted";
        case Cause::kPeerNoMemory:
            return "dropped the connection for lack of memory: free some there";
        case Cause::kPeerForgot:
            return "does not know this connection, so it has closed it or timed it out: connect "
                   "again";
        case Cause::kPeerGaveUp:
            return "timed this connection out: if this process was stopped, or runs with "
                   "UCTUD_BACKGROUND_PROGRESS=off, raise UCTUD_PEER_TIMEOUT there";
        case Cause::kPortClosed:
            return "has gone, as its host says that its port is closed: start it again and get its "
                   "new address; "
                   "if it is running, look for a firewall that rejects UDP";
        case Cause::kPeerRestarted:
            return "has restarted: get its new address and connect again";
        case Cause::kPeerRefused:
            return "refused the connection at its limit of endpoints: close some or raise "
                   "UCTUD_MAX_ENDPOINTS there";
        case Cause::kPeerNoHandler:
            return "has no handler for a message that we sent: set it there before calling "
                   "progress()";
        case Cause::kPeerBadPacket:
            return "says that we broke the protocol: use the same release of uct_ud on both sides";
        default:
            return "failed";
    }
}

}  // namespace

Error error_of(const Peer& connection, const Port& port) noexcept {
    const Lifecycle& lifecycle = connection.lifecycle();
    const Status status = lifecycle.status();
    const auto peer_text = connection.process().describe();
    const char* peer = peer_text.data();
    const auto note = [&] { return printable<512>(as_text(connection.note().bytes())); };
    const double timeout = static_cast<double>(port.peer_timeout()) / kSecond;
    switch (lifecycle.cause()) {
        case Cause::kNone:
            break;
        case Cause::kClosed:
        case Cause::kCanceled:
        case Cause::kRejected:
        case Cause::kDrained:
            return Error{status, "the endpoint to %s was canceled or closed here: connect again",
                         peer};
        case Cause::kAbandoned:
            return Error{status,
                         "the endpoint to %s was closed with messages that may not have arrived: "
                         "close gracefully, leave UCTUD_LINGER at auto, and have the peer call "
                         "progress() and answer offers within UCTUD_PEER_TIMEOUT",
                         peer};
        case Cause::kListenerUnreachable:
        case Cause::kListenerSilent:
        case Cause::kListenerVersion:
            return Error{status, "%s", note().data()};
        case Cause::kNeverAnswered:
            return Error{status,
                         "peer %s never answered in %g s: check that it is running, "
                         "that its address is current, and that it can reach ours, %s, "
                         "which UCTUD_DEVICE chooses, with no firewall or partition between; if it "
                         "is only slow, raise UCTUD_PEER_TIMEOUT",
                         peer, timeout, describe(port.device().address).data()};
        case Cause::kWentSilent:
            return Error{status,
                         "peer %s answered before but has been silent for %g s: it or its link "
                         "has died, or it is stopped; if it computes that long with "
                         "UCTUD_BACKGROUND_PROGRESS=off, turn that on or raise UCTUD_PEER_TIMEOUT",
                         peer, timeout};
        case Cause::kBlackHole:
            return Error{status,
                         "peer %s answers, but no data has reached it for %g s, not even in small "
                         "fragments: look for a filter or heavy loss on the path",
                         peer, timeout};
        case Cause::kNoRoute:
            return Error{status, "no route to peer %s in %g s: %s", peer, timeout,
                         connection.way().host().failure()};
        case Cause::kNoHandler:
            return Error{status,
                         "peer %s sent a message for id %u, which has no handler here: set the "
                         "handler before calling progress()",
                         peer, lifecycle.cause_detail()};
        case Cause::kDeviceDead:
            return Error{status, "peer %s is cut off: %s", peer, port.failure().message()};
        case Cause::kPeerRejected:
            return Error{status, "peer %s rejected the connection: %s", peer,
                         connection.note().bytes().empty() ? "it gave no reason" : note().data()};
        case Cause::kPeerVersion:
            return Error{status,
                         "peer %s speaks protocol version %u and this library version %u: use "
                         "the same release of uct_ud on both sides",
                         peer, lifecycle.cause_detail(), wire::kVersion};
        case Cause::kBadPacket:
        case Cause::kNoMemory:
        case Cause::kBothClosing:
        case Cause::kPeerClosed:
        case Cause::kPeerAbandoned:
        case Cause::kPeerDrained:
        case Cause::kPeerNoMemory:
        case Cause::kPeerForgot:
        case Cause::kPeerGaveUp:
        case Cause::kPortClosed:
        case Cause::kPeerRestarted:
        case Cause::kPeerRefused:
        case Cause::kPeerNoHandler:
        case Cause::kPeerBadPacket:
            return Error{status, "peer %s %s", peer, what_the_peer_did(lifecycle.cause())};
    }
    return {};
}

}  // namespace uct_ud
