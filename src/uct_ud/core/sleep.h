// Sleeping between progress calls.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

Status arm(Engine& engine) noexcept;
/// After a call that may have made work for a thread which sleeps on the armed descriptor.
void wake_sleeper(Engine& engine, bool did_work) noexcept;

}  // namespace uct_ud
