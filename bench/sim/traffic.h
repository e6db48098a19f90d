// Streams of full packets over the simulated network, measured on the wire and at the receiver.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/network.h"

namespace uct_ud::sim {

/// Every link has this rate, and every switch port this buffer.
struct Path {
    double gigabits = 100;
    Nanos round_trip = 10 * kMicrosecond;
    std::size_t buffer_bytes = std::size_t{1} << 20U;
};

/// What every run reports. Interfaces have the default Config.
struct TrafficResult {
    std::uint64_t delivered = 0;
    std::uint64_t resent = 0;  ///< Data packets on the wire beyond one for each message.
    std::uint64_t lost = 0;    ///< Data packets, for any reason.
    /// The share of the bottleneck's time that carried delivered messages, headers included.
    double utilisation = 0;
    double goodput_gigabits = 0;  ///< Payload only.
    /// Jain's index of the flows' deliveries, and the least of them over the mean.
    double fairness = 0;
    double least_share = 0;
    /// Empty unless an endpoint failed, a message went wrong or the device was misused.
    std::string failure;

    [[nodiscard]] double resent_share() const {
        return static_cast<double>(resent) / static_cast<double>(delivered);
    }
};

/// One sender, timed from its first send to the last delivery. Faults hit both directions.
TrafficResult run_stream(const Path& path, const Faults& faults, std::uint64_t messages,
                         std::uint64_t seed);

struct Contest {
    Path path;
    std::size_t senders = 2;
    /// Each flow has a receiver of its own, behind one bottleneck, so credits cannot share it out.
    bool separate_receivers = false;
    Nanos head_start = 0;     ///< The last sender connects and starts this long after the others.
    Nanos extra_delay = 0;    ///< Added to the last sender's round trip.
    Nanos settling_time = 0;  ///< From the last sender's start to that of the measurement.
    Nanos duration = 100 * kMillisecond;
};

/// Senders that always have more to send. Resends and losses count from the very start.
TrafficResult run_contest(const Contest& contest, std::uint64_t seed);

}  // namespace uct_ud::sim
