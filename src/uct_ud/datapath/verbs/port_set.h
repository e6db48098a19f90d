// Which RDMA ports an interface uses.
#pragma once

#include <span>
#include <vector>

#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud::verbs {

struct ChosenPort {
    std::size_t index = 0;
    std::uint8_t tier = 0;
};

/// Among usable `ports` that are sorted by preference: the first, the `rails` of the lowest tiers
/// that can join it, and one spare; with `keeps_all`, all that can join it. The first is there even
/// if it is far, so that any two processes have a fabric in common. May throw std::bad_alloc.
[[nodiscard]] std::vector<ChosenPort> choose_ports(std::span<const DevicePort> ports,
                                                   std::uint32_t rails, bool keeps_all);
/// Whether two ports can serve one interface.
[[nodiscard]] bool can_join(const DevicePort& first, const DevicePort& other) noexcept;

}  // namespace uct_ud::verbs
