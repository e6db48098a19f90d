// Whether a job has asked for the provider. Open MPI prefers any provider to its shared memory, so
// one that answered everybody would take over other people's jobs just by being installed.
#pragma once

#include <rdma/fabric.h>

namespace uct_ud::fabric {

/// True if FI_PROVIDER or the hints name it, or FI_PROVIDER_PATH names its directory. May throw
/// std::bad_alloc.
[[nodiscard]] bool is_selected(const fi_info* hints);

}  // namespace uct_ud::fabric
