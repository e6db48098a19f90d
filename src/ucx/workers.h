// The library's worker, and so the one background thread, behind each UCT worker.
#pragma once

#include <uct/api/uct.h>

#include <memory>

#include "uct_ud/worker.h"

namespace uct_ud::ucx {

/// The same for all interfaces of `owner`, on any device. Any thread may call it. May throw
/// std::bad_alloc.
Result<std::shared_ptr<Worker>> share_worker(uct_worker_h owner);

}  // namespace uct_ud::ucx
