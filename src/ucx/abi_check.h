// Keeps the component from running in a UCX whose private layouts it does not know.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace uct_ud::ucx {

/// How the UCX of this process is unlike the release whose version it has. Empty if it is alike.
std::string find_difference();

/// The size of the lock at the start of an async context, which depends on how UCX was built.
/// Empty if it is none that we know.
std::optional<std::size_t> async_lock_size();

}  // namespace uct_ud::ucx
