#include "uct_ud/protocol/cause.h"

namespace uct_ud {

Status status_of(Cause cause) noexcept {
    switch (cause) {
        case Cause::kNone:
            return Status::kOk;
        case Cause::kClosed:
        case Cause::kAbandoned:
        case Cause::kCanceled:
        case Cause::kRejected:
        case Cause::kDrained:
            return Status::kCanceled;
        case Cause::kListenerSilent:
        case Cause::kNeverAnswered:
        case Cause::kWentSilent:
        case Cause::kBlackHole:
            return Status::kTimedOut;
        case Cause::kListenerUnreachable:
        case Cause::kNoRoute:
        case Cause::kPortClosed:
            return Status::kUnreachable;
        case Cause::kNoHandler:
        case Cause::kPeerNoHandler:
            return Status::kNoHandler;
        case Cause::kBadPacket:
        case Cause::kPeerBadPacket:
            return Status::kProtocolError;
        case Cause::kNoMemory:
        case Cause::kPeerNoMemory:
            return Status::kNoMemory;
        case Cause::kDeviceDead:
            return Status::kDeviceError;
        case Cause::kBothClosing:
        case Cause::kPeerClosed:
        case Cause::kPeerAbandoned:
        case Cause::kPeerForgot:
        case Cause::kPeerGaveUp:
            return Status::kClosedByPeer;
        case Cause::kPeerRestarted:
            return Status::kPeerRestarted;
        case Cause::kPeerRejected:
            return Status::kRejected;
        case Cause::kPeerDrained:
            return Status::kDrained;
        case Cause::kListenerVersion:
        case Cause::kPeerVersion:
            return Status::kVersionMismatch;
        case Cause::kPeerRefused:
            return Status::kLimitReached;
    }
    return Status::kProtocolError;
}

bool is_wanted(Cause cause) noexcept {
    return cause == Cause::kClosed || cause == Cause::kCanceled || cause == Cause::kRejected ||
           cause == Cause::kDrained;
}

bool is_lapse(Cause cause) noexcept {
    return status_of(cause) == Status::kTimedOut || cause == Cause::kPeerForgot ||
           cause == Cause::kPeerGaveUp;
}

bool is_ours_to_announce(Cause cause) noexcept {
    return is_wanted(cause) || cause == Cause::kNoHandler || cause == Cause::kBadPacket ||
           cause == Cause::kNoMemory || cause == Cause::kBlackHole ||
           cause == Cause::kBothClosing || cause == Cause::kAbandoned;
}

wire::Reason reason_to_tell(Cause cause) noexcept {
    if (cause == Cause::kAbandoned) return wire::Reason::kAbandoned;
    if (cause == Cause::kRejected) return wire::Reason::kRejected;
    if (cause == Cause::kDrained) return wire::Reason::kDrained;
    switch (status_of(cause)) {
        case Status::kNoMemory:
            return wire::Reason::kNoMemory;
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
        case wire::Reason::kNoMemory:
            return Cause::kPeerNoMemory;
        case wire::Reason::kAbandoned:
            return Cause::kPeerAbandoned;
        case wire::Reason::kRejected:
            return Cause::kPeerRejected;
        case wire::Reason::kDrained:
            return Cause::kPeerDrained;
        default:
            return Cause::kPeerClosed;
    }
}

}  // namespace uct_ud
