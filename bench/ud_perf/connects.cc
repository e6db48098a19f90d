// -t connect.
#include "failure.h"
#include "stopwatch.h"
#include "workload.h"

namespace ud_perf {
namespace {

using uct_ud::Endpoint;
using uct_ud::Status;

/// Waits for an operation that was given `workload.completion`. The side that finishes a round
/// first closes the connection under the other, which is no failure.
void await(Workload& workload, const char* operation, Status status) {
    if (status == Status::kInProgress) {
        while (workload.completion.count != 0) workload.node.poll();
        status = workload.completion.status;
    }
    workload.completion = {};
    workload.node.throw_if_failed();
    if (status != Status::kOk && status != Status::kClosedByPeer) {
        fail("cannot {} a connection: {}", operation, to_string(status));
    }
}

void close(Workload& workload, Endpoint& endpoint) {
    await(workload, "close", endpoint.close(uct_ud::CloseMode::kGraceful, &workload.completion));
}

void run_round(Workload& workload) {
    Sender& sender = workload.senders.front();
    Endpoint*& ours = workload.mesh.outbound.front().endpoint;
    ours = require(sender.iface().connect(workload.peer));
    with_mode(workload.mode, [&]<Mode kMode> { sender.send<kMode>(); });
    workload.receiver.await(1);
    await(workload, "flush", ours->flush(&workload.completion));

    // If the two connects did not merge, the next round must not find the peer's still open.
    Endpoint* theirs = std::exchange(workload.mesh.inbound.front().endpoint, nullptr);
    if (theirs != nullptr && theirs != ours) {
        theirs->adopt();
        close(workload, *theirs);
    }
    close(workload, *std::exchange(ours, nullptr));
}

/// Keeps the inbound flow's endpoint at the one that the peer's request made, while that lives.
void track_passive_endpoints(Node& node, Flow& inbound) {
    const auto on_accept = [](void* flow, Endpoint& endpoint) {
        static_cast<Flow*>(flow)->endpoint = &endpoint;
    };
    node.ifaces().front()->set_accept_handler(on_accept, &inbound);
    node.on_peer_close = [&inbound](const Endpoint& endpoint) {
        if (inbound.endpoint == &endpoint) inbound.endpoint = nullptr;
    };
}

}  // namespace

Timing run_connects(Workload& workload, std::uint64_t count) {
    track_passive_endpoints(workload.node, workload.mesh.inbound.front());
    Stopwatch watch;
    watch.start();
    for (std::uint64_t i = 0; i < count; ++i) {
        workload.node.barrier();
        watch.skip_lap();
        run_round(workload);
        watch.lap(1);
    }
    return watch.stop(count);
}

}  // namespace ud_perf
