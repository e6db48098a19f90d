#include "uct_ud/status.h"

#include <cstdarg>
#include <cstdio>

namespace uct_ud {

const char* to_string(Status status) noexcept {
    switch (status) {
        case Status::kOk:
            return "ok";
        case Status::kInProgress:
            return "in progress";
        case Status::kNoResource:
            return "no resource";
        case Status::kBusy:
            return "busy";
        case Status::kInvalidArgument:
            return "invalid argument";
        case Status::kInvalidState:
            return "not allowed in this state";
        case Status::kTooLarge:
            return "message too large";
        case Status::kNoMemory:
            return "out of memory";
        case Status::kNoDevice:
            return "no such device";
        case Status::kDeviceError:
            return "device error";
        case Status::kLimitReached:
            return "limit reached";
        case Status::kVersionMismatch:
            return "version mismatch";
        case Status::kUnreachable:
            return "unreachable";
        case Status::kTimedOut:
            return "timed out";
        case Status::kClosedByPeer:
            return "closed by peer";
        case Status::kPeerRestarted:
            return "peer restarted";
        case Status::kNoHandler:
            return "no handler";
        case Status::kProtocolError:
            return "protocol error";
        case Status::kCanceled:
            return "canceled";
        case Status::kDeclined:
            return "declined";
        case Status::kRejected:
            return "rejected";
        case Status::kDrained:
            return "peer drained";
    }
    return "unknown status";
}

Error::Error(Status status, const char* format, ...) noexcept : status_{status} {
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text_.data(), text_.size(), format, arguments);
    va_end(arguments);
}

}  // namespace uct_ud
