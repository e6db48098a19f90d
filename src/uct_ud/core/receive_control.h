// Finds whom a control packet concerns, and answers it if nobody.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Requires that the clock has been read since the poll.
void receive_control(Engine& engine, std::span<const std::byte> packet) noexcept;

}  // namespace uct_ud
