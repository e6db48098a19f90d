// The settings and the device that an fi_info stands for.
#pragma once

#include <rdma/fabric.h>

#include <string_view>

#include "uct_ud/config.h"

namespace uct_ud::fabric {

/// The domain that spans the host's cards. Only one is ever offered: given several, Open MPI deals
/// its ranks out among them, whether or not they can reach each other.
inline constexpr std::string_view kAnyDevice = "any";

/// The provider's defaults, then the UCTUD_* variables, then the names in `info`, if any: the
/// fabric's is the datapath and the domain's is the device. May throw std::bad_alloc.
Result<Config> make_config(const fi_info* info);

/// The same, with the device checked, and the datapath chosen if `hints` leave it open.
Result<Config> find_config(const fi_info* hints);

}  // namespace uct_ud::fabric
