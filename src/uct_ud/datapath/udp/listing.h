// The addresses of this host as devices, with the reasons for their order.
#pragma once

#include <vector>

#include "uct_ud/device.h"

namespace uct_ud {

/// One for each IP address, preferred ones first. May throw std::bad_alloc.
Result<std::vector<DeviceInfo>> list_udp_devices(const Config& config);

}  // namespace uct_ud
