// The measured loops.
#pragma once

#include <deque>

#include "mesh.h"
#include "messages.h"
#include "receiver.h"
#include "sender.h"

namespace ud_perf {

/// What this side needs to run the plan's test at one message size.
struct Workload {
    Node& node;
    Mesh& mesh;
    const Plan& plan;
    Role role;
    uct_ud::Address peer;  ///< The other side's first interface.
    Mode mode;
    Receiver receiver;
    std::deque<Sender> senders;  ///< One for each outbound flow.
    /// Lent to the library, so it must outlive a loop that throws.
    uct_ud::Completion completion;
};

/// Both sides call the same one with the same count, which is not 0. Only the client's result
/// means anything, and its time ends when every message has been received.
Timing run_ping_pong(Workload& workload, std::uint64_t count);
Timing run_streams(Workload& workload, std::uint64_t count);
Timing run_requests(Workload& workload, std::uint64_t count);
Timing run_connects(Workload& workload, std::uint64_t count);

}  // namespace ud_perf
