// What the two sides tell each other over the control connection.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "plan.h"

namespace ud_perf {

/// Sent by each side once its interfaces are open.
struct Greeting {
    std::vector<std::vector<std::byte>> addresses;
    /// The host and the only CPU that this side may use; empty if it may use several.
    std::string seat;
    std::size_t max_message = 0;
};

/// The times are one way for am_lat, per round for connect, from request to reply for rpc, and
/// per message for streams.
struct Timing {
    double seconds = 0;
    double mean_us = 0;
    double min_us = 0;
    double p50_us = 0;
    double p90_us = 0;
    double p99_us = 0;
    double p999_us = 0;
    double max_us = 0;
};

using Counters = std::vector<std::pair<std::string, std::uint64_t>>;

/// One side's view of one step.
struct Summary {
    Timing timing;              ///< Only the client's counts.
    std::uint64_t checked = 0;  ///< Measured messages that were compared and found right.
    std::uint64_t resends = 0;
    Counters iface;     ///< Since the interfaces were opened, summed over them.
    Counters endpoint;  ///< Of the first endpoint, if one is open.
};

/// These exist for Plan, Greeting and Summary. decode() throws if the line is no such message.
template <class Message>
std::string encode(const Message& message);
template <class Message>
Message decode(const std::string& line);

}  // namespace ud_perf
