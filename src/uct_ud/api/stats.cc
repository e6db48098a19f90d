#include "uct_ud/stats.h"

#include <array>

namespace uct_ud {
namespace {

constexpr auto kIfaceFields = std::to_array<StatField<IfaceStats>>({
    {"packets_sent", &IfaceStats::packets_sent},
    {"packets_received", &IfaceStats::packets_received},
    {"acks_sent", &IfaceStats::acks_sent},
    {"probes_sent", &IfaceStats::probes_sent},
    {"resends", &IfaceStats::resends},
    {"false_resends", &IfaceStats::false_resends},
    {"handshake_retries", &IfaceStats::handshake_retries},
    {"out_of_order", &IfaceStats::out_of_order},
    {"endpoint_failures", &IfaceStats::endpoint_failures},
    {"device_errors", &IfaceStats::device_errors},
    {"dropped_malformed", &IfaceStats::dropped_malformed},
    {"dropped_version", &IfaceStats::dropped_version},
    {"dropped_foreign", &IfaceStats::dropped_foreign},
    {"dropped_stale", &IfaceStats::dropped_stale},
    {"dropped_duplicate", &IfaceStats::dropped_duplicate},
    {"dropped_out_of_window", &IfaceStats::dropped_out_of_window},
    {"dropped_no_buffer", &IfaceStats::dropped_no_buffer},
    {"dropped_refused", &IfaceStats::dropped_refused},
    {"dropped_closed", &IfaceStats::dropped_closed},
    {"endpoints", &IfaceStats::endpoints},
    {"active_endpoints", &IfaceStats::active_endpoints},
    {"address_handles", &IfaceStats::address_handles},
    {"tx_buffers_in_use", &IfaceStats::tx_buffers_in_use},
    {"rx_spare_buffers_in_use", &IfaceStats::rx_spare_buffers_in_use},
    {"endpoint_bytes", &IfaceStats::endpoint_bytes},
    {"tx_overflow_bytes", &IfaceStats::tx_overflow_bytes},
    {"link_moves", &IfaceStats::link_moves},
    {"messages_sent", &IfaceStats::messages_sent},
    {"messages_received", &IfaceStats::messages_received},
    {"bytes_sent", &IfaceStats::bytes_sent},
    {"bytes_received", &IfaceStats::bytes_received},
    {"lost_outgoing", &IfaceStats::lost_outgoing},
    {"lost_incoming", &IfaceStats::lost_incoming},
});
static_assert(kIfaceFields.size() * sizeof(std::uint64_t) == sizeof(IfaceStats));

constexpr auto kEndpointFields = std::to_array<StatField<EndpointStats>>({
    {"resends", &EndpointStats::resends},
    {"false_resends", &EndpointStats::false_resends},
    {"rtt_ns", &EndpointStats::rtt_ns},
    {"min_rtt_ns", &EndpointStats::min_rtt_ns},
    {"window", &EndpointStats::window},
    {"credit", &EndpointStats::credit},
    {"unacknowledged", &EndpointStats::unacknowledged},
    {"out_of_order", &EndpointStats::out_of_order},
    {"kept_buffers", &EndpointStats::kept_buffers},
    {"messages_sent", &EndpointStats::messages_sent},
    {"messages_received", &EndpointStats::messages_received},
    {"bytes_sent", &EndpointStats::bytes_sent},
    {"bytes_received", &EndpointStats::bytes_received},
    {"packets_sent", &EndpointStats::packets_sent},
    {"packets_received", &EndpointStats::packets_received},
    {"lost_outgoing", &EndpointStats::lost_outgoing},
    {"lost_incoming", &EndpointStats::lost_incoming},
});
static_assert(kEndpointFields.size() * sizeof(std::uint64_t) == sizeof(EndpointStats));

}  // namespace

std::span<const StatField<IfaceStats>> iface_stat_fields() noexcept { return kIfaceFields; }
std::span<const StatField<EndpointStats>> endpoint_stat_fields() noexcept {
    return kEndpointFields;
}

}  // namespace uct_ud
