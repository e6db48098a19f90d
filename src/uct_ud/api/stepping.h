// What a simulation needs, beyond the public calls, to drive an interface in virtual time.
#pragma once

#include "common/clock.h"
#include "uct_ud/iface/rest.h"
#include "uct_ud/worker.h"

namespace uct_ud {

/// How long progress() will have nothing to do unless the datapath has news or the user calls:
/// 0 if there is work now, kNever if no timer runs. May be too short, never too long.
[[nodiscard]] Nanos idle_time(Iface& iface, bool with_callbacks = true) noexcept;

/// What the background thread does in one step without a stand-in: progress() without user
/// callbacks. A callback may call it, for the thread's steps while that callback takes long.
unsigned progress_without_callbacks(Iface& iface) noexcept;

/// A worker that has no thread. The simulation calls visit_in_background() in its place.
Result<Worker::Ptr> open_stepped_worker() noexcept;
/// All that the worker's thread does for one interface. The next visit is due after the rest that
/// it returns, as soon as is_background_called(), or with an event of the device if it watches
/// that. Does nothing for an interface that has no thread, as while it closes.
[[nodiscard]] Rest visit_in_background(Iface& iface, bool device_has_event) noexcept;
[[nodiscard]] bool is_background_called(Iface& iface) noexcept;

/// How long until Iface::event_fd() is readable without an event of the device, or kNever.
[[nodiscard]] Nanos time_until_wake_up(Iface& iface) noexcept;

/// The two halves of Iface::dial(), with the simulation in place of the name server and the
/// listener. The second does nothing if the endpoint has ended.
Result<Endpoint*> begin_dial(Iface& iface, std::span<const std::byte> private_data) noexcept;
void finish_dial(Iface& iface, std::uint64_t endpoint_id, const Result<Address>& found) noexcept;

/// In a build with assertions, checks all cached state against recomputed state.
void validate(Iface& iface) noexcept;

}  // namespace uct_ud
