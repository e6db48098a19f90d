#include "uct_ud/core/failure.h"

#include "uct_ud/core/engine.h"

namespace uct_ud {

Status status_of(Cause cause) noexcept {
    switch (cause) {
        case Cause::kNone:
            return Status::kOk;
        case Cause::kClosed:
        case Cause::kCanceled:
            return Status::kCanceled;
        case Cause::kNeverAnswered:
        case Cause::kWentSilent:
        case Cause::kBlackHole:
            return Status::kTimedOut;
        case Cause::kNoRoute:
            return Status::kUnreachable;
        case Cause::kNoHandler:
        case Cause::kPeerNoHandler:
            return Status::kNoHandler;
        case Cause::kBadPacket:
        case Cause::kPeerBadPacket:
            return Status::kProtocolError;
        case Cause::kNoMemory:
            return Status::kNoMemory;
        case Cause::kDeviceDead:
            return Status::kDeviceError;
        case Cause::kPeerClosed:
        case Cause::kPeerForgot:
        case Cause::kPeerGaveUp:
            return Status::kClosedByPeer;
        case Cause::kPeerRestarted:
            return Status::kPeerRestarted;
        case Cause::kPeerVersion:
            return Status::kVersionMismatch;
        case Cause::kPeerRefused:
            return Status::kLimitReached;
    }
    return Status::kProtocolError;
}

Error error_of(const Connection& connection) noexcept {
    const Status status = status_of(connection.cause);
    const auto peer_text = describe(connection.peer.device);
    const char* peer = peer_text.data();
    const double timeout = static_cast<double>(connection.engine.peer_timeout()) / kSecond;
    const auto say = [&](const char* what) { return Error{status, "peer %s %s", peer, what}; };
    switch (connection.cause) {
        case Cause::kNone:
            break;
        case Cause::kClosed:
        case Cause::kCanceled:
            return Error{status, "the endpoint to %s was canceled or closed here: connect again",
                         peer};
        case Cause::kNeverAnswered:
            return Error{status,
                         "peer %s never answered in %g s: check that it is running and calls "
                         "progress(), that its address is current, and that no firewall or "
                         "partition is between; if it is only slow, raise UCTUD_PEER_TIMEOUT",
                         peer, timeout};
        case Cause::kWentSilent:
            return Error{status,
                         "peer %s answered before but has been silent for %g s: it or its link "
                         "has died; if it only computes that long, set "
                         "UCTUD_BACKGROUND_PROGRESS=on there or raise UCTUD_PEER_TIMEOUT",
                         peer, timeout};
        case Cause::kBlackHole:
            return Error{status,
                         "peer %s answers, but no data has reached it for %g s: the path "
                         "probably drops packets of %zu bytes, so lower UCTUD_MTU",
                         peer, timeout, connection.max_payload + wire::kHeaderSize};
        case Cause::kNoRoute:
            return Error{status, "no route to peer %s in %g s: %s", peer, timeout,
                         connection.host->failure ? connection.host->failure->message()
                                                  : "check its address and the network"};
        case Cause::kNoHandler:
            return Error{status,
                         "peer %s sent a message for id %u, which has no handler here: set the "
                         "handler before calling progress()",
                         peer, connection.cause_detail};
        case Cause::kBadPacket:
            return say("broke the protocol: use the same release of uct_ud on both sides");
        case Cause::kNoMemory:
            return say("was dropped for lack of memory here: free some");
        case Cause::kDeviceDead:
            return Error{status, "peer %s is cut off: %s", peer,
                         connection.engine.device_failure.message()};
        case Cause::kPeerClosed:
            return say("closed the connection: close this endpoint, and connect again if needed");
        case Cause::kPeerForgot:
            return say(
                "does not know this connection, so it has closed it or timed it out: connect "
                "again");
        case Cause::kPeerGaveUp:
            return say(
                "timed this connection out: call progress() more often, set "
                "UCTUD_BACKGROUND_PROGRESS=on, or raise UCTUD_PEER_TIMEOUT there");
        case Cause::kPeerRestarted:
            return say("has restarted: get its new address and connect again");
        case Cause::kPeerVersion:
            return Error{status,
                         "peer %s speaks protocol version %u and this library version %u: use "
                         "the same release of uct_ud on both sides",
                         peer, connection.cause_detail, wire::kVersion};
        case Cause::kPeerRefused:
            return say(
                "refused the connection at its limit of endpoints: close some or raise "
                "UCTUD_MAX_ENDPOINTS there");
        case Cause::kPeerNoHandler:
            return say(
                "has no handler for a message that we sent: set it there before calling "
                "progress()");
        case Cause::kPeerBadPacket:
            return say(
                "says that we broke the protocol: use the same release of uct_ud on both sides");
    }
    return {};
}

wire::Reason reason_to_tell(Cause cause) noexcept {
    switch (status_of(cause)) {
        case Status::kTimedOut:
            return wire::Reason::kTimedOut;
        case Status::kNoHandler:
            return wire::Reason::kNoHandler;
        case Status::kProtocolError:
            return wire::Reason::kProtocolError;
        default:
            return wire::Reason::kClosed;
    }
}

Cause cause_told(wire::Reason reason) noexcept {
    switch (reason) {
        case wire::Reason::kUnknownConnection:
            return Cause::kPeerForgot;
        case wire::Reason::kRestarted:
            return Cause::kPeerRestarted;
        case wire::Reason::kVersion:
            return Cause::kPeerVersion;
        case wire::Reason::kRefused:
            return Cause::kPeerRefused;
        case wire::Reason::kNoHandler:
            return Cause::kPeerNoHandler;
        case wire::Reason::kProtocolError:
            return Cause::kPeerBadPacket;
        case wire::Reason::kTimedOut:
            return Cause::kPeerGaveUp;
        default:
            return Cause::kPeerClosed;
    }
}

}  // namespace uct_ud
