// How a failed socket call is worded.
#pragma once

#include "uct_ud/status.h"

namespace uct_ud {

/// "cannot ACTION: " and what errno says, with a cure where one is known.
Error system_error(const char* action) noexcept;

}  // namespace uct_ud
