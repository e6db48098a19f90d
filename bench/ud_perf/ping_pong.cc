// -t am_lat.
#include "stopwatch.h"
#include "workload.h"

namespace ud_perf {
namespace {

constexpr std::uint64_t kTripsPerLap = 2;

template <Mode kMode>
void ping(Sender& sender, Receiver& receiver, Stopwatch& watch, std::uint64_t count) {
    for (std::uint64_t i = 0; i < count; ++i) {
        sender.send<kMode>();
        // Here, as in ucx_perftest, the timestamp costs nothing: the message is on its way.
        if (i != 0) watch.lap(kTripsPerLap);
        receiver.await(1);
    }
    watch.lap(kTripsPerLap);
}

template <Mode kMode>
void pong(Sender& sender, Receiver& receiver, std::uint64_t count) {
    for (std::uint64_t i = 0; i < count; ++i) {
        receiver.await(1);
        sender.send<kMode>();
    }
}

}  // namespace

Timing run_ping_pong(Workload& workload, std::uint64_t count) {
    Stopwatch watch;
    workload.node.barrier();
    watch.start();
    with_mode(workload.mode, [&]<Mode kMode> {
        if (workload.role == Role::kClient) {
            ping<kMode>(workload.senders.front(), workload.receiver, watch, count);
        } else {
            pong<kMode>(workload.senders.front(), workload.receiver, count);
        }
    });
    return watch.stop(kTripsPerLap * count);
}

}  // namespace ud_perf
