// User memory that is registered with the device.
#pragma once

#include <cstdint>
#include <span>

#include "common/intrusive.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/iface.h"

namespace uct_ud {

class MemoryRegion : public ListLink<MemoryRegion> {
  public:
    [[nodiscard]] bool contains(std::span<const std::byte> part) const noexcept {
        const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(part.data()) -
                                      reinterpret_cast<std::uintptr_t>(bytes.data());
        return offset <= bytes.size() && part.size() <= bytes.size() - offset;
    }

    const Iface* iface = nullptr;
    std::span<const std::byte> bytes;
    Registration* registration = nullptr;
    /// Operations that have not completed; it cannot be deregistered while there are any.
    std::size_t users = 0;
};

}  // namespace uct_ud
