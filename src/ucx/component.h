// The component and its transport, as UCX lists them.
#pragma once

namespace uct_ud::ucx {

/// Call it once, after find_difference() has found none.
void register_component();

}  // namespace uct_ud::ucx
