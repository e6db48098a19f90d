// The library's outcomes in UCX's terms.
#pragma once

#include <ucs/type/status.h>

#include "uct_ud/status.h"
#include "ucx/log.h"

namespace uct_ud::ucx {

constexpr ucs_status_t to_ucs(Status status) noexcept {
    switch (status) {
        case Status::kOk:
            return UCS_OK;
        case Status::kInProgress:
            return UCS_INPROGRESS;
        case Status::kNoResource:
            return UCS_ERR_NO_RESOURCE;
        case Status::kBusy:
            return UCS_ERR_BUSY;
        case Status::kInvalidArgument:
        case Status::kTooLarge:
            return UCS_ERR_INVALID_PARAM;
        case Status::kInvalidState:
            return UCS_ERR_NOT_CONNECTED;
        case Status::kNoMemory:
            return UCS_ERR_NO_MEMORY;
        case Status::kNoDevice:
            return UCS_ERR_NO_DEVICE;
        case Status::kLimitReached:
            return UCS_ERR_EXCEEDS_LIMIT;
        case Status::kVersionMismatch:
            return UCS_ERR_UNREACHABLE;
        case Status::kUnreachable:  // Programs know a peer that has died by this status.
        case Status::kTimedOut:
            return UCS_ERR_ENDPOINT_TIMEOUT;
        case Status::kClosedByPeer:
        case Status::kPeerRestarted:
            return UCS_ERR_CONNECTION_RESET;
        case Status::kCanceled:
            return UCS_ERR_CANCELED;
        default:
            return UCS_ERR_IO_ERROR;
    }
}

/// UCX's status codes carry no text, so the sentence goes to its log.
inline ucs_status_t report(const Error& error,
                           ucs_log_level_t level = UCS_LOG_LEVEL_ERROR) noexcept {
    UCTUD_UCX_LOG(level, "%s", error.message());
    return error.status() == Status::kUnreachable ? UCS_ERR_UNREACHABLE : to_ucs(error.status());
}

}  // namespace uct_ud::ucx
