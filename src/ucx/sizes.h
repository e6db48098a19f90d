// The sizes that an interface promises.
#pragma once

#include <algorithm>

#include "uct_ud/iface.h"

namespace uct_ud::ucx {

/// The most pieces of a send, not counting its header.
inline constexpr std::size_t kMostIov = 8;
inline constexpr std::size_t kMostHeaderBytes = 256;
/// Below this UCP should send messages, which spare the round trip of an offer.
inline constexpr std::size_t kLeastAccessBytes = std::size_t{128} << 10U;

struct Sizes {
    [[nodiscard]] static Sizes of(const Capabilities& iface) noexcept {
        constexpr std::size_t kLargestVerbsPacket = 4096 - 16;
        // UCP's wire-up message must fit one.
        constexpr std::size_t kLeast = 960;
        // The kernel takes a whole message in one call, which saves more than joining it costs.
        constexpr std::size_t kOnUdp = (std::size_t{32} << 10U) + 64;
        if (iface.datapath == DatapathKind::kUdp) return {kOnUdp, kOnUdp};
        return {kLargestVerbsPacket, std::clamp(iface.max_message, kLeast, kLargestVerbsPacket)};
    }

    /// Of a short message, and so of any. It is the same on all devices that can reach each other,
    /// as UCP sizes its receive buffers by its own interfaces' limits, whatever the peer's are.
    std::size_t message = 0;
    /// Of a bcopy or a zcopy message, into which UCP cuts longer ones.
    std::size_t fragment = 0;
};

}  // namespace uct_ud::ucx
