// Waiting for what has been sent, and for signs of life.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

Status flush(Connection& connection, Completion* completion) noexcept;
Status flush(Engine& engine, Completion* completion) noexcept;
/// Finishes the flushes of the interface if nothing is outstanding.
void continue_flushes(Engine& engine) noexcept;

Status check(Connection& connection, Completion* completion) noexcept;

}  // namespace uct_ud
