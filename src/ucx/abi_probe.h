// Finds out where UCX really looks in a component's tables. UCX's main branch moves things while it
// already has the next release's number, and vendors ship snapshots of it.
#pragma once

namespace uct_ud::ucx {

/// Makes UCX's public calls on dummy objects. Returns the name of one that does not do what
/// private_abi.h says, or null. Check the release and the size of its interfaces first.
const char* find_call_with_other_layout();

}  // namespace uct_ud::ucx
