// One context and protection domain for several verbs datapaths.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// Fails as open_verbs_datapath() does. May throw std::bad_alloc.
Result<std::unique_ptr<DeviceDomain>> open_verbs_domain(const Config& config);

}  // namespace uct_ud
