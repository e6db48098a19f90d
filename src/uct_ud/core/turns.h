// Shares the send queue and the pool among the flows that have something waiting.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Queues the flow for a turn if its window lets it send something that waits.
void request_turn(Flow& flow) noexcept;
/// One packet or pending request per turn, until the device or the pool runs out. Returns how many.
unsigned give_turns(Engine& engine) noexcept;

/// Has the flow served when the device or the user gives something back.
void hold_up(Flow& flow) noexcept;

}  // namespace uct_ud
