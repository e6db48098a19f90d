// The library's devices under the names that UCX users know.
#pragma once

#include <ucs/sys/topo/base/topo.h>

#include <string>
#include <vector>

#include "uct_ud/device.h"

namespace uct_ud::ucx {

/// How long a connection is idle before its peer is asked for a sign of life, unless the user says.
/// A peer that is stopped for longer could resume, and send, before it hears that we gave it up.
inline constexpr std::chrono::hours kIdleHorizon{24};

/// Goes on the wire as it is. It tells what the interface's address cannot.
struct [[gnu::packed]] DeviceAddress {
    std::uint64_t host = 0;  ///< The running kernel and the network namespace.
    std::uint32_t name_hash = 0;
    std::uint8_t is_loopback = 0;

    bool operator==(const DeviceAddress&) const = default;
};

/// One card, or all that a datapath may use.
struct Device {
    /// "mlx5_0:1" or "eth0"; "verbs" or "udp". UCP's listeners look for the name of their card.
    std::string name;
    Config config;  ///< Opens this device.
    std::uint64_t bits_per_second = 0;
    DeviceAddress address;
    ucs_sys_device_t place = UCS_SYS_DEVICE_ID_UNKNOWN;
    bool spans = false;
};

using DevicesByDomain = std::vector<std::vector<Device>>;

/// One that spans comes before the cards of its datapath.
Result<DevicesByDomain> find_devices();

}  // namespace uct_ud::ucx
