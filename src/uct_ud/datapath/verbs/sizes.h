// The sizes of an interface: what the configuration asks for, within what the device allows.
#pragma once

#include <cstdint>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/verbs/device_port.h"

namespace uct_ud::verbs {

/// The device writes this much before each datagram, be it a routing header or not.
inline constexpr std::uint32_t kGrhSize = 40;
/// Every receive takes the largest MTU, whatever ours is: a longer packet would stop the queue
/// pair, and the MTU of a port can grow without notice.
inline constexpr std::uint32_t kReceiveCapacity = 4096;

struct Sizes {
    /// Two posts and the marker; one receive being read and one posted.
    static constexpr std::uint32_t kMinSendSlots = 3;
    static constexpr std::uint32_t kMinReceiveSlots = 2;

    Sizes(const DevicePort& port, const Config& config) noexcept;

    [[nodiscard]] std::uint32_t receive_stride() const noexcept {
        return receive_lead + kReceiveCapacity;
    }
    /// With the one for Datapath::set_aside().
    [[nodiscard]] std::uint64_t receive_buffers() const noexcept {
        return std::uint64_t{receive_slots} + spare_buffers + 1;
    }
    /// The receive buffers, and after them the byte that the marker sends.
    [[nodiscard]] std::uint64_t receive_bytes() const noexcept {
        return receive_buffers() * receive_stride() + 1;
    }
    /// The provider's rings. Their layout is its own, so this is a generous estimate.
    [[nodiscard]] std::uint64_t ring_bytes() const noexcept {
        return std::uint64_t{send_slots} * 640 + std::uint64_t{receive_slots} * 256 + 65536;
    }
    [[nodiscard]] std::uint64_t locked_bytes() const noexcept {
        return receive_bytes() + ring_bytes() + std::uint64_t{send_buffers} * send_stride;
    }

    std::uint32_t max_depth;
    std::uint32_t send_slots;
    std::uint32_t receive_slots;
    std::uint32_t send_buffers;
    std::uint32_t spare_buffers;
    std::uint32_t pieces;
    std::uint32_t send_stride;
    std::uint32_t receive_lead;  ///< The bytes of a buffer before its datagram: headroom and GRH.
};

/// Lowers the sizes that `config` leaves at their defaults, until those of all the interface's
/// ports take at most a third of the locked memory that the process has left. The rest is for
/// further interfaces and user buffers.
[[nodiscard]] Sizes fit_sizes(const DevicePort& port, const Config& config) noexcept;

}  // namespace uct_ud::verbs
