#include "uct_ud/api/worker_handle.h"

#include "common/poison.h"

namespace uct_ud {

Result<Worker::Ptr> WorkerHandle::open(bool runs) noexcept {
    auto thread = BackgroundThread::open(runs);
    if (!thread) return thread.error();
    auto* handle = new (std::nothrow) WorkerHandle{*std::move(thread)};
    if (handle == nullptr) return Error{Status::kNoMemory, "out of memory for a worker: free some"};
    return Ptr{handle};
}

Result<Iface::Ptr> WorkerHandle::open_iface(const Config& config,
                                            Environment environment) noexcept {
    if (is_in_forked_child()) {
        return Error{Status::kInvalidState, "this worker is the parent process's: open another"};
    }
    environment.thread = thread_;
    return uct_ud::open_iface(config, std::move(environment));
}

Result<Worker::Ptr> Worker::open() noexcept { return WorkerHandle::open(true); }

void Worker::close() noexcept {
    WorkerHandle& handle = WorkerHandle::of(*this);
    if (handle.is_in_forked_child()) return leak_on_purpose(this);
    delete &handle;
}

Result<Iface::Ptr> Worker::open_iface(const Config& config) noexcept {
    return WorkerHandle::of(*this).open_iface(config, {});
}

void Worker::lock() noexcept { WorkerHandle::of(*this).mutex().lock(); }
bool Worker::try_lock() noexcept { return WorkerHandle::of(*this).mutex().try_lock(); }
void Worker::unlock() noexcept { WorkerHandle::of(*this).mutex().unlock(); }

}  // namespace uct_ud
