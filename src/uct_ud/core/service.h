// Looking after one flow: its timeouts, its control packets, its timer and its end.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Runs no callback. May free the flow and its connection.
void serve(Flow& flow, Nanos now) noexcept;

/// Checks the peers of a few endpoints that have been idle too long, and sets its timer again.
void sweep_idle(Engine& engine, Nanos now) noexcept;

}  // namespace uct_ud
