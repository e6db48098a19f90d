// How the provider reports to libfabric: log lines and error numbers.
#pragma once

#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

#include <cstddef>

#include "uct_ud/iface.h"

namespace uct_ud::fabric {

/// What libfabric knows the provider by. It is written only while the provider is loaded.
[[nodiscard]] fi_provider& identity() noexcept;

/// Writes to libfabric's log, which FI_LOG_LEVEL turns on.
void log(LogLevel level, const char* text) noexcept;
/// The most verbose level that libfabric would print.
[[nodiscard]] LogLevel log_level() noexcept;

/// A positive FI_E* number.
[[nodiscard]] int to_errno(Status status) noexcept;
/// The same for the transfer of an access, which is canceled when its region closes.
[[nodiscard]] inline int access_error(Status status) noexcept {
    return status == Status::kCanceled ? FI_ECANCELED : to_errno(status);
}
/// Logs the error's sentence and returns its negative FI_E* number.
[[nodiscard]] int refuse(const Error& error) noexcept;

/// What an error entry says beyond a plain one.
struct Failure {
    /// The library's status becomes prov_errno.
    static Failure of(Status status, const char* text = nullptr) noexcept {
        return {.error = to_errno(status), .text = text, .status = status};
    }

    int error = 0;               ///< A positive FI_E* number.
    const char* text = nullptr;  ///< Becomes err_data; null if the number says it all.
    Status status = Status::kOk;
    std::size_t overflow = 0;
};

}  // namespace uct_ud::fabric
