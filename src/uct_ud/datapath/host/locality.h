// Where a device sits in the machine.
#pragma once

#include <string>

namespace uct_ud {

/// Whether the calling thread may run on a processor of the NUMA node of the device that has this
/// folder in sysfs. True if that is not known. May throw std::bad_alloc.
[[nodiscard]] bool is_near(const std::string& folder);

}  // namespace uct_ud
