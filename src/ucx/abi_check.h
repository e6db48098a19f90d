// Keeps the component from running in a UCX whose private layouts it does not know.
#pragma once

#include <cstddef>
#include <optional>

#include "uct_ud/status.h"

namespace uct_ud::ucx {

/// No error if the UCX in this process is the release and the kind of build in private_abi.h.
Error check_loaded_ucx();

/// The size of the lock at the start of an async context, which depends on how UCX was built.
/// Empty if it is none that we know.
std::optional<std::size_t> async_lock_size();

}  // namespace uct_ud::ucx
