// What a simulation needs, beyond the public calls, to drive an interface in virtual time.
#pragma once

#include "common/clock.h"
#include "uct_ud/iface.h"

namespace uct_ud {

/// How long progress() will have nothing to do unless the datapath has news or the user calls:
/// 0 if there is work now, kNever if no timer runs. May be too short, never too long.
[[nodiscard]] Nanos idle_time(Iface& iface, bool with_callbacks = true) noexcept;

/// What the background thread does in one step: progress() without user callbacks.
unsigned progress_without_callbacks(Iface& iface) noexcept;

/// In a build with assertions, checks all cached state against recomputed state.
void validate(Iface& iface) noexcept;

}  // namespace uct_ud
