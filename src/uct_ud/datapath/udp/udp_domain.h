// A domain on UDP, where memory needs no registration.
#pragma once

#include <memory>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// Fails as open_udp_datapath() does. May throw std::bad_alloc.
Result<std::unique_ptr<DeviceDomain>> open_udp_domain(const Config& config);

}  // namespace uct_ud
