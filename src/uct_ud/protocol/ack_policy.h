// How long an ACK may wait for data to carry it, or for further packets to share it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/clock.h"

namespace uct_ud {

/// An ACK is free while packets are further apart than the device's own delay. On a busier
/// interface it waits about as long as the average flow takes to see a few more packets.
class AckPolicy {
  public:
    static constexpr Nanos kLongestDelay = 8 * kMillisecond;

    /// It decides anew after half of `sample` packets.
    AckPolicy(Nanos shortest, std::uint32_t sample) noexcept
        : shortest_{shortest}, delay_{shortest}, sample_{sample} {}

    [[nodiscard]] Nanos delay() const noexcept { return delay_; }
    [[nodiscard]] Nanos shortest() const noexcept { return shortest_; }

    /// `traffic` counts the packets sent and received so far. Returns whether to call
    /// decide().
    [[nodiscard]] bool on_traffic(Nanos now, std::uint64_t traffic) noexcept {
        const auto packets = static_cast<Nanos>(traffic - std::exchange(traffic_, traffic));
        if (packets == 0) return false;
        // One long pause must not make a busy interface look idle.
        elapsed_ += std::min(now - std::exchange(traffic_at_, now), 2 * shortest_ * packets);
        packets_ += packets;
        return packets_ >= sample_ || elapsed_ >= sample_ * shortest_ / 8;
    }
    /// A lost packet may wait out the delay, so that stays well below `loss_spacing` packets.
    void decide(std::uint64_t flows, std::uint64_t loss_spacing) noexcept {
        const auto packets = static_cast<Nanos>(
            std::min(kLeastPackets + kPacketsPerFlow * flows, loss_spacing / kDelaysPerLoss));
        const bool busy = elapsed_ < packets_ * shortest_;
        delay_ = std::clamp(busy ? packets * elapsed_ / packets_ : 0, shortest_,
                            std::max(shortest_, kLongestDelay));
        packets_ /= 2;
        elapsed_ /= 2;
    }

  private:
    static constexpr std::uint64_t kPacketsPerFlow = 7;
    static constexpr std::uint64_t kLeastPackets = 128;
    static constexpr std::uint64_t kDelaysPerLoss = 8;

    Nanos shortest_;
    Nanos delay_;
    Nanos sample_;
    std::uint64_t traffic_ = 0;
    Nanos traffic_at_ = 0;
    Nanos packets_ = 0;  ///< Recent ones, which took `elapsed_`.
    Nanos elapsed_ = 0;
};

}  // namespace uct_ud
