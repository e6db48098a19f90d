#include "uct_ud/iface/regions.h"

namespace uct_ud {

Result<MemoryRegion*> Regions::add(std::span<const std::byte> bytes) noexcept {
    if (bytes.empty() || bytes.data() == nullptr) {
        return Error{Status::kInvalidArgument, "cannot register nothing: pass at least a byte"};
    }
    const auto registration = port_.datapath().register_memory(bytes);
    if (!registration) return registration.error();
    auto* region = new (std::nothrow) MemoryRegion{iface_, bytes, **registration};
    if (region == nullptr) {
        port_.datapath().deregister_memory(*registration);
        return Error{Status::kNoMemory, "out of memory for a region: free some"};
    }
    all_.push_back(*region);
    return region;
}

Status Regions::remove(MemoryRegion* region) noexcept {
    if (region == nullptr || !region->belongs_to(iface_)) return Status::kInvalidArgument;
    if (region->has_users()) return Status::kBusy;
    if (port_.has_datapath()) port_.datapath().deregister_memory(&region->registration());
    delete region;
    return Status::kOk;
}

}  // namespace uct_ud
