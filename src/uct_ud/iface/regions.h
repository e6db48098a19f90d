// The registered memory that one interface may send from: its own, and its domain's.
#pragma once

#include "uct_ud/iface/region_list.h"
#include "uct_ud/iface/shared_device.h"
#include "uct_ud/port/port.h"

namespace uct_ud {

class Regions {
  public:
    /// `domain` may be null.
    Regions(Port& port, const SharedDevice* domain) noexcept
        : port_{port}, shared_{domain != nullptr ? &domain->regions() : nullptr} {}

    Result<MemoryRegion*> add(std::span<const std::byte> bytes) noexcept {
        return own_.add(port_.datapath(), bytes);
    }
    Status remove(MemoryRegion* region) noexcept {
        return own_.remove(port_.has_datapath() ? &port_.datapath() : nullptr, region);
    }
    /// Whether `piece` lies in one of them.
    [[nodiscard]] bool cover(const RegisteredBytes& piece) const noexcept {
        const MemoryRegion* const region = piece.region;
        return region != nullptr && (region->belongs_to(&own_) || region->belongs_to(shared_)) &&
               region->contains(piece.bytes);
    }

  private:
    Port& port_;
    RegionList own_{false};
    const RegionList* shared_;
};

}  // namespace uct_ud
