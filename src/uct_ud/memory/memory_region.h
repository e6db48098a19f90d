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
    MemoryRegion(const Iface& iface, std::span<const std::byte> bytes,
                 Registration& registration) noexcept
        : iface_{iface}, bytes_{bytes}, registration_{registration} {}

    [[nodiscard]] bool belongs_to(const Iface& iface) const noexcept { return &iface_ == &iface; }
    [[nodiscard]] bool contains(std::span<const std::byte> part) const noexcept {
        const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(part.data()) -
                                      reinterpret_cast<std::uintptr_t>(bytes_.data());
        return offset <= bytes_.size() && part.size() <= bytes_.size() - offset;
    }
    [[nodiscard]] Registration& registration() const noexcept { return registration_; }
    [[nodiscard]] std::uint32_t key() const noexcept { return registration_.key; }

    /// Users are operations that have not completed. It cannot be deregistered while it has any.
    void add_user() noexcept { ++users_; }
    void drop_user() noexcept { --users_; }
    [[nodiscard]] bool has_users() const noexcept { return users_ > 0; }

  private:
    const Iface& iface_;
    std::span<const std::byte> bytes_;
    Registration& registration_;
    std::size_t users_ = 0;
};

}  // namespace uct_ud
