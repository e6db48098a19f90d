// What the background thread waits for between two visits of an interface.
#pragma once

#include "common/clock.h"

namespace uct_ud {

struct Rest {
    Nanos duration = kNever;
    bool watches_device = false;  ///< An event of the device ends it early.
};

}  // namespace uct_ud
