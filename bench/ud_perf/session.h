// One side's part in a whole run.
#pragma once

#include "node.h"
#include "options.h"

namespace ud_perf {

/// Agrees on the plan, runs its steps and prints the results. On failure it tells the other side
/// and throws. Either way it closes `node`.
void run_session(Node& node, Control& control, const Options& options, Role role);

}  // namespace ud_perf
