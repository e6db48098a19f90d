// Opening an interface on a device and a clock of the caller's, as simulations do.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "common/clock.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/iface.h"

namespace uct_ud {

/// What is left empty comes from the system.
struct Environment {
    std::unique_ptr<Datapath> datapath;
    /// Outlives the interface. Iface::close() calls sleep() while it lingers.
    Clock* clock = nullptr;
    /// Decides the incarnation, connection ids and first sequence numbers.
    std::optional<std::uint64_t> seed;
    std::optional<std::uint32_t> first_psn;
    std::uint64_t first_post_number = 0;
};

Result<Iface::Ptr> open_iface(const Config& config, Environment environment) noexcept;

/// How long progress() will have nothing to do unless the datapath has news or the user calls:
/// 0 if there is work now, kNever if no timer runs. May be too short, never too long.
[[nodiscard]] Nanos idle_time(Iface& iface) noexcept;

/// What the background thread does in one step: progress() without user callbacks.
unsigned progress_without_callbacks(Iface& iface) noexcept;

}  // namespace uct_ud
