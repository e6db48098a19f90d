// The datapath of a verbs UD queue pair.
#pragma once

#include <memory>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/device.h"

namespace uct_ud {

/// kNoDevice means that no active port matches Config::device; other failures have other statuses.
/// `log` outlives the datapath. May throw std::bad_alloc.
Result<std::unique_ptr<Datapath>> open_verbs_datapath(const Config& config, const Log& log);

/// Every RDMA port, usable ones first, in the order that opening tries them. May throw
/// std::bad_alloc.
std::vector<DeviceInfo> list_verbs_devices(const Config& config);

}  // namespace uct_ud
