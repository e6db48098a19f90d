#include "fabric/base/log.h"

#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>

namespace uct_ud::fabric {
namespace {

constinit fi_provider provider{.name = "uctud"};

fi_log_level to_fabric_level(LogLevel level) noexcept {
    if (level == LogLevel::kDebug) return FI_LOG_DEBUG;
    return level == LogLevel::kInfo ? FI_LOG_INFO : FI_LOG_WARN;
}

bool is_logged(LogLevel level) noexcept {
    return fi_log_enabled(&provider, to_fabric_level(level), FI_LOG_CORE) != 0;
}

}  // namespace

fi_provider& identity() noexcept { return provider; }

void log(LogLevel level, const char* text) noexcept {
    if (!is_logged(level)) return;
    fi_log(&provider, to_fabric_level(level), FI_LOG_CORE, "uct_ud", 0, "%s\n", text);
}

LogLevel log_level() noexcept {
    for (const LogLevel level : {LogLevel::kDebug, LogLevel::kInfo, LogLevel::kWarning}) {
        if (is_logged(level)) return level;
    }
    return LogLevel::kError;
}

int to_errno(Status status) noexcept {
    // clang-format off
    switch (status) {
        case Status::kInvalidArgument:
        case Status::kVersionMismatch: return FI_EINVAL;
        case Status::kNoMemory: return FI_ENOMEM;
        case Status::kNoDevice: return FI_ENODEV;
        case Status::kLimitReached: return FI_ENOSPC;
        case Status::kUnreachable: return FI_EHOSTUNREACH;
        case Status::kTimedOut: return FI_ETIMEDOUT;
        case Status::kClosedByPeer:
        case Status::kPeerRestarted: return FI_ECONNRESET;
        default: return FI_EIO;
    }
    // clang-format on
}

int refuse(const Error& error) noexcept {
    log(LogLevel::kError, error.message());
    return -to_errno(error.status());
}

}  // namespace uct_ud::fabric
