// The library's worker, and so the one background thread, of all interfaces in the process.
#pragma once

#include <memory>

#include "uct_ud/worker.h"

namespace uct_ud::ucx {

/// It ends with its last holder. Any thread may call this. May throw std::bad_alloc.
Result<std::shared_ptr<Worker>> share_worker();

}  // namespace uct_ud::ucx
