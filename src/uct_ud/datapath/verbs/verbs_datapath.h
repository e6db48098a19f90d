// The datapath of a verbs UD queue pair.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud {

/// On a port that verbs::prepare_port() has accepted. `log` outlives the datapath. May throw
/// std::bad_alloc.
Result<std::unique_ptr<Datapath>> open_verbs_datapath(verbs::DevicePort port, const Config& config,
                                                      const Log& log);

}  // namespace uct_ud
