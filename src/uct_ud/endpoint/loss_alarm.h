// Tells the log, once, that the network keeps losing many packets.
#pragma once

#include "uct_ud/endpoint/connection_table.h"
#include "uct_ud/port/port.h"

namespace uct_ud {

/// It watches one direction of one connection at a time, so endpoints need no state for it. The one
/// that has lost a packet last is the likeliest to lose many.
class LossAlarm {
  public:
    LossAlarm(Port& port, const ConnectionTable& table) noexcept : port_{port}, table_{table} {}

    /// It needs no timer: without a loss there is nothing to do.
    void update(Nanos now) noexcept {
        if (port_.has_lossy() && now >= due_) [[unlikely]]
            judge(now);
    }

  private:
    [[gnu::cold]] void judge(Nanos now) noexcept;
    [[nodiscard]] bool stays_suspect(const Connection& suspect, Nanos now) noexcept;
    [[nodiscard]] Volume volume_of(const Connection& suspect) const noexcept;
    void warn(const Connection& suspect) noexcept;

    Port& port_;
    const ConnectionTable& table_;
    Port::Lossy suspect_;
    Volume first_;   ///< When it became the suspect.
    Volume marked_;  ///< At the start of the present period.
    Nanos marked_at_ = 0;
    std::uint32_t heavy_periods_ = 0;
    Nanos due_ = 0;
    Nanos quiet_until_ = 0;
};

}  // namespace uct_ud
