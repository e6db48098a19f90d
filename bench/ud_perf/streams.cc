// -t am_bw, incast and alltoall.
#include <algorithm>

#include "stopwatch.h"
#include "workload.h"

namespace ud_perf {
namespace {

// What a flow sends between two polls, without --batch.
constexpr std::uint64_t kTurn = 16;

/// Messages between two clock reads: whole turns, and about a hundred laps in a short run.
std::uint64_t lap_length(std::uint64_t messages, std::uint64_t batch) {
    const std::uint64_t wanted = std::clamp<std::uint64_t>(messages / 128, 16, 4096);
    const std::uint64_t turn = batch != 0 ? batch : kTurn;
    return (wanted + turn - 1) / turn * turn;
}

template <Mode kMode>
void send_some(Sender& sender, std::uint64_t count) {
    for (; count != 0; --count) sender.send<kMode>();
}

/// Polls as often as ucx_perftest does, but not inside a batch, which that would cut short.
template <Mode kMode>
void send_one_flow(Workload& workload, Stopwatch& watch, std::uint64_t count) {
    Sender& sender = workload.senders.front();
    const std::uint64_t batch = workload.plan.batch;
    const std::uint64_t length = lap_length(count, batch);
    std::uint64_t per_poll = kMode.call == Call::kZcopy || kMode.call == Call::kLarge ? 1 : kTurn;
    if (batch != 0) per_poll = batch;
    while (count != 0) {
        const std::uint64_t lap = std::min(length, count);
        for (std::uint64_t sent = 0; sent < lap; sent += per_poll) {
            std::optional<uct_ud::Batch> scope;
            if (batch != 0) scope.emplace(sender.iface());
            send_some<kMode>(sender, std::min(per_poll, lap - sent));
            scope.reset();
            sender.iface().progress();
        }
        count -= lap;
        watch.lap(lap);
        workload.node.look_up();
    }
}

template <Mode kMode>
std::uint64_t take_turn(Sender& sender, std::uint64_t batch, std::uint64_t left) {
    std::optional<uct_ud::Batch> scope;
    if (batch != 0) scope.emplace(sender.iface());
    const std::uint64_t most = std::min(batch != 0 ? batch : kTurn, left);
    std::uint64_t sent = 0;
    while (sent < most && sender.try_send<kMode>()) ++sent;
    return sent;
}

template <Mode kMode>
void send_many_flows(Workload& workload, Stopwatch& watch, std::uint64_t count) {
    const std::size_t flows = workload.senders.size();
    std::vector<std::uint64_t> left(flows, count);
    const std::uint64_t length = lap_length(flows * count, workload.plan.batch);
    std::uint64_t lap = 0;
    for (std::uint64_t total = flows * count; total != 0;) {
        for (std::size_t i = 0; i < flows; ++i) {
            const auto sent = take_turn<kMode>(workload.senders[i], workload.plan.batch, left[i]);
            left[i] -= sent;
            total -= sent;
            lap += sent;
        }
        if (lap >= length || total == 0) {
            // The flows of the other side are taken to move at the same pace.
            watch.lap(std::exchange(lap, 0) * workload.plan.flows() / flows);
        }
        workload.node.poll();
    }
}

}  // namespace

Timing run_streams(Workload& workload, std::uint64_t count) {
    Node& node = workload.node;
    const bool client = workload.role == Role::kClient;
    Stopwatch watch;
    node.barrier();
    watch.start();
    if (workload.plan.test == Test::kAllToAll) {
        // The server sends too, and must not start before the client's clock does.
        client ? node.tell("go") : node.expect("go");
    }
    with_mode(workload.mode, [&]<Mode kMode> {
        if (workload.senders.empty()) return;
        if (workload.plan.flows() == 1) {
            send_one_flow<kMode>(workload, watch, count);
        } else {
            send_many_flows<kMode>(workload, watch, count);
        }
    });
    workload.receiver.await(count * workload.mesh.inbound.size());
    client ? node.expect("received") : node.tell("received");
    return watch.stop(count * workload.plan.flows());
}

}  // namespace ud_perf
