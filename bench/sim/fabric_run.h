// Large messages, and small calls beside them, on a simulated leaf-spine fabric.
#pragma once

#include "fabric_plan.h"

namespace uct_ud::sim {

/// Shares and rates are of the packets that the large messages need.
struct FabricResult {
    double bound = 0;        ///< These three are in nanoseconds.
    double time = 0;         ///< Until the last message has completed at its sender.
    double median = 0;       ///< The same for half of them.
    std::size_t failed = 0;  ///< With those that had not completed at the time limit.

    double resent = 0;
    double needless = 0;
    double overflowed = 0;  ///< In switches and receive queues.
    double early = 0;
    double acks = 0;              ///< With probes.
    std::uint64_t swallowed = 0;  ///< Packets that the faulty cable lost.
    std::uint64_t window = 0;     ///< The median, as each message completes.
    std::size_t longest_queue_bytes = 0;

    std::size_t calls = 0;
    Nanos median_call = 0;
    Nanos slow_call = 0;  ///< The 99th percentile.

    [[nodiscard]] double ratio() const { return time / bound; }
    /// Names and values on one line.
    [[nodiscard]] std::string to_string() const;
};

/// Interfaces take their settings from the environment. Connections are made, and left to go idle,
/// before the clock starts. Throws std::runtime_error if a host cannot open or misuses its device.
FabricResult run_fabric(const FabricPlan& plan);

}  // namespace uct_ud::sim
