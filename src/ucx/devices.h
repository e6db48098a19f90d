// The library's devices under the names that UCX users know.
#pragma once

#include <string>
#include <vector>

#include "uct_ud/device.h"
#include "ucx/device_address.h"

namespace uct_ud::ucx {

/// How long a connection is idle before its peer is asked for a sign of life, unless the user says.
/// A peer that is stopped for longer could resume, and send, before it hears that we gave it up.
inline constexpr std::chrono::hours kIdleHorizon{24};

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
