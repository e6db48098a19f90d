// The progress loop.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Returns non-zero if it did anything. Requires that no callback of this engine is running.
unsigned progress(Engine& engine) noexcept;
/// The same without user callbacks, which wait for progress().
unsigned progress_in_background(Engine& engine) noexcept;

/// When progress() next has work if the device has no news; 0 if it has some now.
[[nodiscard]] Nanos next_work_time(const Engine& engine) noexcept;

}  // namespace uct_ud
