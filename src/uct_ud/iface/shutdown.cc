#include "uct_ud/iface/shutdown.h"

namespace uct_ud {
namespace {

// For the peers to confirm our close. They may not be calling progress(), so it is short.
constexpr Nanos kFarewell = 10 * kMillisecond;
constexpr Nanos kFarewellRoundTrips = 8;
constexpr Nanos kFirstLingerNap = 2 * kMicrosecond;
constexpr Nanos kLongestLingerNap = 200 * kMicrosecond;

}  // namespace

template <class Done>
void Shutdown::progress_until(Nanos deadline, Done done) noexcept {
    for (Nanos nap = kFirstLingerNap;;) {
        scheduler_.set_quiet_until(0);  // `done` may have collected send completions
        const bool busy = loop_.run() > 0 || loop_.next_work_time() == 0;
        const Nanos left = deadline - port_.time().read();
        if (done() || left <= 0) return;
        nap = busy ? kFirstLingerNap : std::min(2 * nap, kLongestLingerNap);
        if (!busy) port_.time().sleep(std::min(nap, left));
    }
}

void Shutdown::linger() noexcept {
    progress_until(port_.time().read() + port_.config().linger.count(), [this] {
        return endpoints_.all_flows([](const Flow& flow) { return flow.lifecycle().has_ended(); });
    });
}

void Shutdown::say_farewell() noexcept {
    Nanos farewell = kFarewell;
    for (const Flow& flow : endpoints_.flows()) {
        farewell = std::max(farewell, kFarewellRoundTrips * flow.sender().path().rtt().min());
    }
    farewell = std::min(farewell, port_.config().linger.count());
    const auto peer_knows = [](const Flow& flow) {
        return flow.lifecycle().phase() == Lifecycle::Phase::kEnded;
    };
    progress_until(port_.time().read() + farewell, [&] {
        return endpoints_.all_flows(peer_knows) && port_.tx().await(port_.tx().ledger().posted());
    });
}

// Only the end of the device makes sure that it reads no user memory, should it have stalled.
void Shutdown::run_last_callbacks() noexcept {
    port_.tx().flush();
    if (!port_.tx().await(port_.tx().ledger().posted())) port_.destroy_datapath();
    flushes_.finish(endpoints_.close_status());
    do {
        operations_.collect();
        for (Flow& flow : endpoints_.flows()) flow.post_last_callbacks();
    } while (loop_.run_callbacks() > 0);
}

void Shutdown::run() noexcept {
    assert(endpoints_.is_closing());
    linger();
    endpoints_.end_all();
    say_farewell();
    run_last_callbacks();
}

}  // namespace uct_ud
