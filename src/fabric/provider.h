// How the provider reports to libfabric: log lines and error numbers.
#pragma once

#include "uct_ud/iface.h"

namespace uct_ud::fabric {

/// Writes to libfabric's log, which FI_LOG_LEVEL turns on.
void log(LogLevel level, const char* text) noexcept;
/// The most verbose level that libfabric would print.
[[nodiscard]] LogLevel log_level() noexcept;

/// A positive FI_E* number.
[[nodiscard]] int to_errno(Status status) noexcept;
/// Logs the error's sentence and returns its negative FI_E* number.
[[nodiscard]] int refuse(const Error& error) noexcept;

}  // namespace uct_ud::fabric
