// Closing an interface.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Closes every endpoint. Frees nothing, so a callback may call it.
void begin_shutdown(Engine& engine) noexcept;
/// Lingers, cancels the rest, runs the last callbacks and frees the engine. Requires that its
/// lock is not held and no callback is running.
Status finish_shutdown(Engine& engine) noexcept;

}  // namespace uct_ud
