// One direction of a cable, with the queue in front of it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "common/clock.h"

namespace uct_ud::sim {

/// What RoCE v2 adds to a datagram: Ethernet with preamble and gap, IPv4, UDP, BTH, DETH, ICRC.
inline constexpr std::size_t kWireOverhead = 90;

struct LinkOptions {
    double gigabits = 0;  ///< Per second; 0 is unlimited.
    Nanos delay = kMicrosecond;
    std::size_t buffer_bytes = 0;  ///< Of the switch port that feeds the link; 0 is unlimited.
};

class Link {
  public:
    explicit Link(const LinkOptions& options) noexcept : options_{options} {}

    [[nodiscard]] const LinkOptions& options() const noexcept { return options_; }
    /// When the last accepted packet has left, rounded down so that no rate is lost.
    [[nodiscard]] Nanos free_at() const noexcept { return static_cast<Nanos>(free_at_); }
    [[nodiscard]] std::size_t queued_bytes(Nanos now) const noexcept {
        const double wait = std::max(0.0, free_at_ - static_cast<double>(now));
        return static_cast<std::size_t>(wait * options_.gigabits / 8);
    }
    [[nodiscard]] bool has_room(Nanos now, std::size_t size) const noexcept {
        return options_.buffer_bytes == 0 ||
               queued_bytes(now) + size + kWireOverhead <= options_.buffer_bytes;
    }
    /// Queues a packet, and returns when its last bit reaches the far end.
    Nanos carry(Nanos now, std::size_t size) noexcept {
        if (options_.gigabits == 0) return now + options_.delay;
        free_at_ = std::max(free_at_, static_cast<double>(now)) +
                   static_cast<double>(size + kWireOverhead) * 8 / options_.gigabits;
        return static_cast<Nanos>(std::ceil(free_at_)) + options_.delay;
    }

  private:
    LinkOptions options_;
    double free_at_ = 0;
};

}  // namespace uct_ud::sim
