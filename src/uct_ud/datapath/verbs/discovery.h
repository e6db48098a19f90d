// Finding the port that a configuration asks for.
#pragma once

#include <vector>

#include "uct_ud/datapath/verbs/device_port.h"
#include "uct_ud/device.h"

namespace uct_ud {

/// Every RDMA port, usable ones first, in the order that opening tries them. May throw
/// std::bad_alloc.
std::vector<DeviceInfo> list_verbs_devices(const Config& config);

namespace verbs {

struct PortSet {
    std::vector<DevicePort> ports;  ///< At least one, with their addresses chosen.
    std::vector<std::uint8_t> tiers;
    std::uint32_t rails = 1;
};

/// The fastest usable port that matches each name of Config::device, or else the best of all.
/// kNoDevice if none is active. May throw std::bad_alloc.
Result<PortSet> open_ports(const Config& config);

/// Reads the state of an open port and chooses its address. kNoDevice if it cannot serve. May throw
/// std::bad_alloc.
Error prepare_port(DevicePort& port, const Config& config);

/// Kernels before 5.12 let a fork take registered pages away from the device, unless libibverbs
/// hides them from the child. Returns whether a fork is safe.
bool protect_against_fork() noexcept;

}  // namespace verbs
}  // namespace uct_ud
