// Counts at which the engine changes its way of working. They are no settings.
#pragma once

#include <cstdint>

namespace uct_ud {

/// A simulation shrinks them, so that a short run reaches both sides of each.
struct Thresholds {
    /// Flows that one progress call wakes, or packets that it takes from inboxes. More would delay
    /// the caller, and their ACKs could overrun a peer.
    std::uint32_t flows_at_once = 64;
    /// With more active flows, a packet is likely to find its own out of the cache.
    std::uint32_t flows_in_cache = 128;
    /// Packets over which the rate of traffic is measured, for the ACK delay.
    std::uint32_t rate_sample = 1024;
    /// Loss counts as frequent with fewer packets than this from one to the next.
    std::uint32_t frequent_loss = 2048;
    /// Packets from one stamp to the next. It keeps the round trip measured when every ack rides on
    /// a reply.
    std::uint32_t unstamped_run = 255;
};

}  // namespace uct_ud
