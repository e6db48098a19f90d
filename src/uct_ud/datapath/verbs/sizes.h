// The sizes of an interface: what the configuration asks for, within what the device allows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/port.h"

namespace uct_ud::verbs {

/// The device writes this much before each datagram, be it a routing header or not.
inline constexpr std::uint32_t kGrhSize = 40;
/// Every receive takes the largest MTU, whatever ours is: a longer packet would stop the queue
/// pair, and the MTU of a port can grow without notice.
inline constexpr std::uint32_t kReceiveCapacity = 4096;
/// An odd number of cache lines, so that successive buffers use different cache sets.
inline constexpr std::uint32_t kReceiveStride = kReceiveCapacity + 64;

struct Sizes {
    /// Two posts and the marker; one receive being read and one posted.
    static constexpr std::uint32_t kMinSendSlots = 3;
    static constexpr std::uint32_t kMinReceiveSlots = 2;

    Sizes(const Port& port, const Config& config) noexcept
        : max_depth{static_cast<std::uint32_t>(
              std::max(0, std::min(port.device.max_qp_wr, port.device.max_cqe)))},
          send_slots{std::min(std::max(config.tx_queue_depth, kMinSendSlots), max_depth)},
          receive_slots{std::min(std::max(config.rx_queue_depth, kMinReceiveSlots), max_depth)},
          spare_buffers{config.rx_spare_buffers},
          pieces{static_cast<std::uint32_t>(std::clamp(port.device.max_sge, 1, int{kMaxPieces}))},
          send_pool_bytes{std::uint64_t{config.tx_buffers} * (port.address.mtu + 64U)} {}

    [[nodiscard]] std::uint64_t receive_bytes() const noexcept {
        return (std::uint64_t{receive_slots} + spare_buffers) * kReceiveStride;
    }
    /// The provider's rings. Their layout is its own, so this is a generous estimate.
    [[nodiscard]] std::uint64_t ring_bytes() const noexcept {
        return std::uint64_t{send_slots} * 640 + std::uint64_t{receive_slots} * 256 + 65536;
    }
    [[nodiscard]] std::uint64_t locked_bytes() const noexcept {
        return receive_bytes() + ring_bytes() + send_pool_bytes;
    }

    std::uint32_t max_depth;
    std::uint32_t send_slots;
    std::uint32_t receive_slots;
    std::uint32_t spare_buffers;
    std::uint32_t pieces;
    std::uint64_t send_pool_bytes;
};

}  // namespace uct_ud::verbs
