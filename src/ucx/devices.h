// The library's devices under the names that UCX users know.
#pragma once

#include <string>
#include <vector>

#include "uct_ud/device.h"
#include "ucx/device_address.h"

namespace uct_ud::ucx {

struct Device {
    /// "mlx5_0:1" or "eth0". UCP's listeners look for the name of the IP address's interface.
    std::string name;
    Config config;  ///< Opens this device.
    std::uint64_t bits_per_second = 0;
    DeviceAddress address;
};

/// The usable RDMA ports and network interfaces that the UCTUD_* variables allow, preferred first.
Result<std::vector<Device>> find_devices();

}  // namespace uct_ud::ucx
