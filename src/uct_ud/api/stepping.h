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

/// The two halves of Iface::dial(), with the simulation in place of the name server and the
/// listener. The second does nothing if the endpoint has ended.
Result<Endpoint*> begin_dial(Iface& iface, std::span<const std::byte> private_data) noexcept;
void finish_dial(Iface& iface, std::uint64_t endpoint_id, const Result<Address>& found) noexcept;

/// In a build with assertions, checks all cached state against recomputed state.
void validate(Iface& iface) noexcept;

}  // namespace uct_ud
