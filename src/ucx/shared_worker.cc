#include "ucx/shared_worker.h"

#include <unistd.h>

#include <mutex>

namespace uct_ud::ucx {

Result<std::shared_ptr<Worker>> share_worker() {
    static std::mutex mutex;
    static std::weak_ptr<Worker> shared;
    static pid_t creator = 0;  // a forked child has no use for its parent's
    const std::lock_guard guard{mutex};
    std::shared_ptr<Worker> worker = shared.lock();
    if (worker != nullptr && creator == getpid()) return worker;
    auto opened = Worker::open();
    if (!opened) return opened.error();
    shared = worker = *std::move(opened);
    creator = getpid();
    return worker;
}

}  // namespace uct_ud::ucx
