// The datapath that runs anywhere: one UDP socket. Both functions may throw std::bad_alloc.
#pragma once

#include <memory>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/device.h"

namespace uct_ud {

/// kNoDevice, with what exists, if Config::device names no address of this host that is up.
Result<std::unique_ptr<Datapath>> open_udp_datapath(const Config& config, const Log& log);

/// One for each IP address, preferred ones first.
Result<std::vector<DeviceInfo>> list_udp_devices(const Config& config);

}  // namespace uct_ud
