// A device's settings, and the one thread and lock of everything opened from it.
#pragma once

#include <rdma/fi_domain.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "fabric/base/heap.h"
#include "fabric/base/process.h"
#include "fabric/resources/fabric.h"
#include "fabric/resources/region_table.h"
#include "fabric/resources/waitable.h"
#include "uct_ud/worker.h"

namespace uct_ud::fabric {

class Domain : public fid_domain {
  public:
    using Handle = fid_domain;

    struct Calls {
        fi_ops_domain objects;
        fi_ops_mr regions;
    };

    Domain(fid_fabric* fabric, const fi_info& info, Config config, Worker::Ptr worker,
           const Calls& calls, void* context) noexcept;
    int close() noexcept;
    /// Maps and unmaps raw keys.
    static int control(int command, void* argument) noexcept;

    /// Every threading model needs the lock, as the domain has a thread.
    [[nodiscard]] std::unique_lock<Worker> lock() noexcept { return std::unique_lock{*worker_}; }
    [[nodiscard]] Worker& worker() noexcept { return *worker_; }
    [[nodiscard]] const Config& config() const noexcept { return config_; }
    [[nodiscard]] std::uint32_t api_version() const noexcept { return fabric_->api_version; }
    [[nodiscard]] std::uint32_t address_format() const noexcept { return address_format_; }
    /// A forked child has none of our threads, and the lock may be held: it must free nothing.
    [[nodiscard]] bool is_inherited() const noexcept { return getpid() != process_; }

    // These need the lock.
    [[nodiscard]] Heap& heap() noexcept { return heap_; }
    [[nodiscard]] RegionTable& regions() noexcept { return regions_; }

  private:
    friend Use<Domain>;

    CodePin code_;
    Worker::Ptr worker_;
    Heap heap_;
    RegionTable regions_;
    Use<Fabric> fabric_;
    Config config_;
    std::uint32_t address_format_;
    pid_t process_ = getpid();
    std::atomic<int> users_{0};
};

}  // namespace uct_ud::fabric
