// What a Domain and its interfaces own together.
#pragma once

#include <unistd.h>

#include <memory>
#include <mutex>
#include <utility>

#include "uct_ud/iface/region_list.h"

namespace uct_ud {

/// Any thread may call it at any time.
class SharedDevice {
  public:
    explicit SharedDevice(std::unique_ptr<DeviceDomain> device) noexcept
        : device_{std::move(device)} {}

    /// The device, and perhaps the lock, are then the parent's.
    [[nodiscard]] bool is_in_forked_child() const noexcept { return getpid() != creator_; }
    [[nodiscard]] DeviceDomain& device() noexcept { return *device_; }
    [[nodiscard]] const RegionList& regions() const noexcept { return regions_; }

    Result<MemoryRegion*> add(std::span<const std::byte> bytes) noexcept {
        const std::lock_guard lock{mutex_};
        return regions_.add(*device_, bytes);
    }
    Status remove(MemoryRegion* region) noexcept {
        const std::lock_guard lock{mutex_};
        return regions_.remove(device_.get(), region);
    }

  private:
    std::unique_ptr<DeviceDomain> device_;
    std::mutex mutex_;
    RegionList regions_{true};
    pid_t creator_ = getpid();
};

}  // namespace uct_ud
