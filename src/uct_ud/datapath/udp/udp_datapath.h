// The datapath that runs anywhere: a UDP socket, and one that only sends for each further path.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// kNoDevice, with what exists, if Config::device names no address of this host that is up.
/// May throw std::bad_alloc.
Result<std::unique_ptr<Datapath>> open_udp_datapath(const Config& config, const Log& log);

}  // namespace uct_ud
