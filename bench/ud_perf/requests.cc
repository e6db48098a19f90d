// -t rpc.
#include <random>

#include "failure.h"
#include "stopwatch.h"
#include "workload.h"

namespace ud_perf {
namespace {

// A request's flow has its peer's number as id, and a reply's that plus the number of peers.
template <Mode kMode>
void request(Workload& workload, Stopwatch& watch, std::uint64_t count) {
    const std::size_t peers = workload.plan.peers;
    std::vector<std::deque<std::uint64_t>> sent_at(peers);
    std::minstd_rand random;
    std::size_t next = 0;
    for (std::uint64_t sent = 0, answered = 0; answered < count;) {
        while (sent < count && sent - answered < workload.plan.outstanding) {
            const std::uint64_t now = Stopwatch::read_ticks();
            if (!workload.senders[next].try_send<kMode>()) break;
            sent_at[next].push_back(now);
            next = random() % peers;
            ++sent;
        }
        workload.node.poll();
        for (const std::uint32_t flow : workload.receiver.arrivals()) {
            auto& waiting = sent_at.at(flow - peers);
            if (waiting.empty()) fail("a reply arrived that answers no request");
            watch.add_span(waiting.front());
            waiting.pop_front();
            ++answered;
        }
        workload.receiver.arrivals().clear();
    }
}

template <Mode kMode>
void reply(Workload& workload, std::uint64_t count) {
    for (std::uint64_t answered = 0; answered < count;) {
        workload.node.poll();
        answered += std::erase_if(workload.receiver.arrivals(), [&](std::uint32_t flow) {
            return workload.senders.at(flow).try_send<kMode>();
        });
    }
}

}  // namespace

Timing run_requests(Workload& workload, std::uint64_t count) {
    Stopwatch watch;
    workload.node.barrier();
    watch.start();
    with_mode(workload.mode, [&]<Mode kMode> {
        if (workload.role == Role::kClient) {
            request<kMode>(workload, watch, count);
        } else {
            reply<kMode>(workload, count);
        }
    });
    workload.receiver.await(count);
    return watch.stop_spans(count);
}

}  // namespace ud_perf
