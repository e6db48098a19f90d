// An event queue that stays empty: every control operation here ends within its call. Programs
// open one all the same.
#pragma once

#include <rdma/fi_eq.h>

namespace uct_ud::fabric {

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** result, void* context) noexcept;

}  // namespace uct_ud::fabric
