// The settings and the device that an fi_info stands for.
#pragma once

#include <rdma/fabric.h>

#include "uct_ud/config.h"

namespace uct_ud::fabric {

/// The provider's defaults, then the UCTUD_* variables, then the names in `info`, if any: the
/// fabric's is the datapath and the domain's is the device. May throw std::bad_alloc.
Result<Config> make_config(const fi_info* info);

/// The same, with the datapath and the device chosen if `hints` leave them open.
Result<Config> find_config(const fi_info* hints);

}  // namespace uct_ud::fabric
