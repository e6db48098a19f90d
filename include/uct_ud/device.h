// The devices that an interface can be opened on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "uct_ud/config.h"

namespace uct_ud {

/// One RDMA port, or one IP address.
struct DeviceInfo {
    DatapathKind datapath = DatapathKind::kAuto;
    std::string name;        ///< A value for Config::device.
    bool usable = false;     ///< If not, `note` says why.
    std::string link_layer;  ///< "InfiniBand", "RoCE", "EFA", "IPv4" or "IPv6".
    std::string address;     ///< The GID or IP address that would be used.
    std::int32_t gid_index = -1;
    std::string note;  ///< Why this address was chosen, or why the device cannot be used.
    std::uint32_t mtu = 0;
    std::uint32_t max_queue_depth = 0;  ///< 0 where there is no such limit.
    std::uint32_t max_sge = 0;
    std::uint64_t locked_bytes = 0;     ///< Memory that an interface would pin.
    std::uint64_t bits_per_second = 0;  ///< The link's speed; 0 if it is not known.
    std::string card;                   ///< The RDMA port, or the network interface: "eth0".
    bool chosen = false;                ///< An interface on this datapath would use it.
};

/// Every device of both datapaths, as `config` would use it; preferred ones first.
UCTUD_EXPORT Result<std::vector<DeviceInfo>> list_devices(const Config& config = {}) noexcept;

}  // namespace uct_ud
