// Opening the RDMA ports that a configuration asks for: for one datapath, or for several.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// For both, kNoDevice means that no active port matches Config::device. They may throw
/// std::bad_alloc. `log` outlives the datapath.
Result<std::unique_ptr<Datapath>> open_verbs_datapath(const Config& config, const Log& log);
Result<std::unique_ptr<DeviceDomain>> open_verbs_domain(const Config& config);

}  // namespace uct_ud
