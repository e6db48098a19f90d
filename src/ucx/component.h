// The component and its transport, as UCX lists them.
#pragma once

namespace uct_ud::ucx {

/// Call it once, after check_loaded_ucx() has found no problem.
void register_component();

}  // namespace uct_ud::ucx
