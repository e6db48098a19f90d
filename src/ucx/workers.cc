#include "ucx/workers.h"

#include <map>
#include <mutex>

namespace uct_ud::ucx {

// UCT's worker has no place for a transport's data that we could use without its private headers.
Result<std::shared_ptr<Worker>> share_worker(uct_worker_h owner) {
    static std::mutex mutex;
    static std::map<uct_worker_h, std::weak_ptr<Worker>> workers;
    const std::lock_guard guard{mutex};
    std::erase_if(workers, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<Worker> worker = workers[owner].lock()) return worker;
    auto opened = Worker::open();
    if (!opened) return opened.error();
    const std::shared_ptr<Worker> worker = *std::move(opened);
    workers[owner] = worker;
    return worker;
}

}  // namespace uct_ud::ucx
