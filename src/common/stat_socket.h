// How ud_stat finds an interface.
#pragma once

#include <string_view>

namespace uct_ud {

/// An interface listens on a Unix socket whose name starts so. It removes the name at once, and
/// keeps a descriptor of it, so the only way there is /proc/PID/fd. The kernel opens that to the
/// same user and to root, from any network or mount namespace, and it goes with the process.
/// Whoever connects is sent one report, and is never read from.
inline constexpr std::string_view kStatSocketPrefix = "/dev/shm/uctud-stat-";

}  // namespace uct_ud
