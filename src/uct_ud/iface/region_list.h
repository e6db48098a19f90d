// The regions of one interface or domain.
#pragma once

#include <new>

#include "uct_ud/memory/memory_region.h"

namespace uct_ud {

/// A `Device` is a Datapath or a DeviceDomain. The registrations that are left end with it.
class RegionList {
  public:
    explicit RegionList(bool shared) noexcept : shared_{shared} {}
    RegionList(const RegionList&) = delete;
    RegionList& operator=(const RegionList&) = delete;
    ~RegionList() { all_.clear_and_dispose(std::default_delete<MemoryRegion>{}); }

    template <class Device>
    Result<MemoryRegion*> add(Device& device, std::span<const std::byte> bytes) noexcept {
        if (bytes.empty() || bytes.data() == nullptr) {
            return Error{Status::kInvalidArgument, "cannot register nothing: pass at least a byte"};
        }
        const auto registration = device.register_memory(bytes);
        if (!registration) return registration.error();
        auto* region = new (std::nothrow) MemoryRegion{this, shared_, bytes, **registration};
        if (region == nullptr) {
            device.deregister_memory(*registration);
            return Error{Status::kNoMemory, "out of memory for a region: free some"};
        }
        all_.push_back(*region);
        return region;
    }

    /// `device` is null if it has been destroyed.
    template <class Device>
    Status remove(Device* device, MemoryRegion* region) noexcept {
        if (region == nullptr || !region->belongs_to(this)) return Status::kInvalidArgument;
        if (region->has_users()) return Status::kBusy;
        if (device != nullptr) device->deregister_memory(&region->registration());
        delete region;
        return Status::kOk;
    }

  private:
    bool shared_;
    List<MemoryRegion, MemoryRegion> all_;
};

}  // namespace uct_ud
