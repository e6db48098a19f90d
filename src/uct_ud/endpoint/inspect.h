// The state of an endpoint, for people and tools.
#pragma once

#include <string>

#include "uct_ud/endpoint/flow.h"

namespace uct_ud {

/// The packets that the peer's handlers are not known to have got, also after a failure.
struct Undelivered {
    Psn first;
    std::uint32_t count = 0;
};
[[nodiscard]] Undelivered undelivered_of(const Connection& connection) noexcept;

/// As of now; the one that an active connection stores is from before its flow.
[[nodiscard]] Checkpoint checkpoint_of(const Connection& connection) noexcept;
/// Adds what the flow has counted since it was made.
void add_traffic(IfaceStats& stats, const Flow& flow) noexcept;
/// These two return static text.
[[nodiscard]] const char* state_of(const Connection& connection) noexcept;
[[nodiscard]] const char* what_it_waits_for(const Connection& connection) noexcept;
[[nodiscard]] EndpointStats stats_of(const Connection& connection, const Config& config) noexcept;
/// May throw std::bad_alloc.
[[nodiscard]] std::string dump_of(const Connection& connection, const Port& port);

}  // namespace uct_ud
