// One direction of a cable, with the queue in front of it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "common/clock.h"

namespace uct_ud::sim {

/// What RoCE v2 adds to a datagram: Ethernet with preamble and gap, IPv4, UDP, BTH, DETH, ICRC.
inline constexpr std::size_t kWireOverhead = 90;

/// What a queue for small packets takes is shorter than this.
inline constexpr std::size_t kSmallPacket = 1024;

struct LinkOptions {
    double gigabits = 0;  ///< Per second; 0 is unlimited.
    Nanos delay = kMicrosecond;
    std::size_t buffer_bytes = 0;  ///< Of the switch port that feeds the link; 0 is unlimited.
    /// Between these two lengths of its queue, the share that the port marks rises from 0 to 1.
    /// 0 for the second marks nothing.
    std::size_t ecn_low_bytes = 0;
    std::size_t ecn_high_bytes = 0;
    /// The port takes packets below kSmallPacket even when it is full, and sends them first.
    bool favours_small = false;
};

class Link {
  public:
    explicit Link(const LinkOptions& options) noexcept : options_{options} {}

    [[nodiscard]] const LinkOptions& options() const noexcept { return options_; }
    LinkOptions& options() noexcept { return options_; }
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
    [[nodiscard]] double marked_share(Nanos now) const noexcept {
        const std::size_t queued = options_.ecn_high_bytes > 0 ? queued_bytes(now) : 0;
        if (queued <= options_.ecn_low_bytes) return 0;
        if (queued >= options_.ecn_high_bytes) return 1;
        return static_cast<double>(queued - options_.ecn_low_bytes) /
               static_cast<double>(options_.ecn_high_bytes - options_.ecn_low_bytes);
    }
    /// Queues a packet, and returns when its last bit reaches the far end.
    Nanos carry(Nanos now, std::size_t size) noexcept {
        if (options_.gigabits == 0) return now + options_.delay;
        largest_ = std::max(largest_, size + kWireOverhead);
        free_at_ = std::max(free_at_, static_cast<double>(now)) +
                   static_cast<double>(size + kWireOverhead) * 8 / options_.gigabits;
        return static_cast<Nanos>(std::ceil(free_at_)) + options_.delay;
    }
    /// The same for one that waits only for this `share` of the largest packet so far.
    Nanos carry_first(Nanos now, std::size_t size, double share) noexcept {
        const auto ahead = static_cast<std::size_t>(share * static_cast<double>(largest_));
        const std::size_t bytes = std::min(ahead, queued_bytes(now)) + size + kWireOverhead;
        const Nanos in_turn = carry(now, size);
        if (options_.gigabits == 0) return in_turn;
        const double time = std::ceil(static_cast<double>(bytes) * 8 / options_.gigabits);
        return now + static_cast<Nanos>(time) + options_.delay;
    }

  private:
    LinkOptions options_;
    double free_at_ = 0;
    std::size_t largest_ = 0;
};

}  // namespace uct_ud::sim
