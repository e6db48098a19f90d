// The datapath of a verbs UD queue pair.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud {

/// kNoDevice means that no active port matches Config::device; other failures have other statuses.
/// `log` outlives the datapath. May throw std::bad_alloc.
Result<std::unique_ptr<Datapath>> open_verbs_datapath(const Config& config, const Log& log);
/// Opens it on a port that verbs::prepare_port() has accepted.
Result<std::unique_ptr<Datapath>> open_verbs_datapath(verbs::DevicePort port, const Config& config,
                                                      const Log& log);

}  // namespace uct_ud
