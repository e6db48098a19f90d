// Counters and gauges. Later releases may add fields.
#pragma once

#include <cstdint>
#include <span>

#include "uct_ud/export.h"

namespace uct_ud {

struct IfaceStats {
    std::uint64_t packets_sent = 0;
    std::uint64_t packets_received = 0;
    std::uint64_t acks_sent = 0;
    std::uint64_t probes_sent = 0;  ///< Requests for an ACK that carry no data.
    std::uint64_t resends = 0;
    std::uint64_t false_resends = 0;  ///< The original had arrived after all.
    std::uint64_t handshake_retries = 0;
    std::uint64_t out_of_order = 0;  ///< Packets that arrived early.
    std::uint64_t endpoint_failures = 0;
    std::uint64_t device_errors = 0;  ///< Failed posts and completions, all treated as loss.

    std::uint64_t dropped_malformed = 0;
    std::uint64_t dropped_version = 0;
    std::uint64_t dropped_foreign = 0;  ///< Meant for another interface.
    std::uint64_t dropped_stale = 0;    ///< For a connection that does not exist.
    std::uint64_t dropped_duplicate = 0;
    std::uint64_t dropped_out_of_window = 0;  ///< An impossible sequence or ACK number.
    std::uint64_t dropped_no_buffer = 0;
    std::uint64_t dropped_refused = 0;  ///< Connection requests over a limit, or with no route.
    std::uint64_t dropped_closed = 0;   ///< Data for an endpoint that was closed or had failed.

    std::uint64_t endpoints = 0;         ///< Half-open and closing ones too.
    std::uint64_t active_endpoints = 0;  ///< Those with recent traffic or unfinished work.
    std::uint64_t address_handles = 0;
    std::uint64_t tx_buffers_in_use = 0;
    std::uint64_t rx_spare_buffers_in_use = 0;
    std::uint64_t endpoint_bytes = 0;     ///< Heap held for endpoints, their tables included.
    std::uint64_t tx_overflow_bytes = 0;  ///< Heap held for unacknowledged packets.

    /// How often the traffic to a peer has left a card or an address, or returned to one.
    std::uint64_t link_moves = 0;

    /// The sums of these fields of EndpointStats, over all endpoints that there have been.
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::uint64_t lost_outgoing = 0;
    std::uint64_t lost_incoming = 0;
};

struct EndpointStats {
    std::uint64_t resends = 0;
    std::uint64_t false_resends = 0;
    std::uint64_t rtt_ns = 0;  ///< Smoothed; 0 before the first sample.
    std::uint64_t min_rtt_ns = 0;
    std::uint64_t window = 0;  ///< Packets that congestion control allows in flight, rounded up.
    std::uint64_t credit = 0;  ///< Packets that the peer allows in flight.
    std::uint64_t unacknowledged = 0;  ///< Packets not known to be delivered, also after a failure.
    std::uint64_t out_of_order = 0;    ///< Packets that have come behind an open gap.
    std::uint64_t kept_buffers = 0;

    /// Accepted for sending, and taken in order for the handlers. A large message counts once,
    /// when it is offered. These and the counts of packets wrap at 2^48.
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_received = 0;
    /// The user's, without our headers and resends. A large message's count as they move.
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    /// Of data, each once.
    std::uint64_t packets_sent = 0;
    std::uint64_t packets_received = 0;
    /// Those that the network lost, with a few of those that it only held up. These wrap at 2^32.
    std::uint64_t lost_outgoing = 0;
    std::uint64_t lost_incoming = 0;
};

/// Lets a tool print every field without knowing them.
template <class Stats>
struct StatField {
    const char* name;
    std::uint64_t Stats::* member;
};

[[nodiscard]] UCTUD_EXPORT std::span<const StatField<IfaceStats>> iface_stat_fields() noexcept;
[[nodiscard]] UCTUD_EXPORT std::span<const StatField<EndpointStats>>
endpoint_stat_fields() noexcept;

}  // namespace uct_ud
