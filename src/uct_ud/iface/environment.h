// Opening an interface on a device and a clock of the caller's, as simulations do.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "common/clock.h"
#include "uct_ud/config/thresholds.h"
#include "uct_ud/datapath/datapath.h"
#include "uct_ud/iface.h"
#include "uct_ud/iface/background_thread.h"
#include "uct_ud/iface/shared_device.h"
#include "uct_ud/wire/origin.h"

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
    Thresholds thresholds;
    std::optional<wire::Origin> origin;
    /// Where to open the datapath, if none is given.
    std::shared_ptr<SharedDevice> domain;
    /// That of a worker. Otherwise Config::background_progress gives the interface its own.
    std::shared_ptr<BackgroundThread> thread;
};

Result<Iface::Ptr> open_iface(const Config& config, Environment environment) noexcept;

}  // namespace uct_ud
