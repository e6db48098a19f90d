// The memory that the user has registered with one interface.
#pragma once

#include "uct_ud/memory/memory_region.h"
#include "uct_ud/port/port.h"

namespace uct_ud {

class Regions {
  public:
    Regions(const Iface& iface, Port& port) noexcept : iface_{iface}, port_{port} {}
    Regions(const Regions&) = delete;
    Regions& operator=(const Regions&) = delete;
    /// Leaves the registrations to the datapath.
    ~Regions() { all_.clear_and_dispose(std::default_delete<MemoryRegion>{}); }

    Result<MemoryRegion*> add(std::span<const std::byte> bytes) noexcept;
    Status remove(MemoryRegion* region) noexcept;
    /// Whether `piece` lies in one of them.
    [[nodiscard]] bool cover(const RegisteredBytes& piece) const noexcept {
        return piece.region != nullptr && piece.region->belongs_to(iface_) &&
               piece.region->contains(piece.bytes);
    }

  private:
    const Iface& iface_;
    Port& port_;
    List<MemoryRegion, MemoryRegion> all_;
};

}  // namespace uct_ud
