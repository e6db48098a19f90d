// What a Worker is.
#pragma once

#include <unistd.h>

#include "common/biased_mutex.h"
#include "uct_ud/iface/environment.h"
#include "uct_ud/worker.h"

namespace uct_ud {

class WorkerHandle final : public Worker {
  public:
    /// As BackgroundThread::open().
    static Result<Ptr> open(bool runs) noexcept;
    static WorkerHandle& of(Worker& worker) noexcept { return static_cast<WorkerHandle&>(worker); }

    /// Puts its thread into `environment`.
    Result<Iface::Ptr> open_iface(const Config& config, Environment environment) noexcept;
    [[nodiscard]] BiasedMutex& mutex() noexcept { return mutex_; }
    /// The thread is then the parent's.
    [[nodiscard]] bool is_in_forked_child() const noexcept { return getpid() != creator_; }

  private:
    explicit WorkerHandle(std::shared_ptr<BackgroundThread> thread) noexcept
        : thread_{std::move(thread)} {}

    BiasedMutex mutex_;
    std::shared_ptr<BackgroundThread> thread_;
    pid_t creator_ = getpid();
};

}  // namespace uct_ud
