#include "uct_ud/iface/shutdown.h"

#include <functional>

namespace uct_ud {
namespace {

// For the peers to confirm our close. They may not be calling progress(), so it is short.
constexpr Nanos kFarewell = 10 * kMillisecond;
// A client that misses the end of a drain cannot tell what became of its requests.
constexpr Nanos kFarewellAfterDrain = kSecond;
constexpr Nanos kFarewellRoundTrips = 8;
constexpr Nanos kFirstLingerNap = 2 * kMicrosecond;
constexpr Nanos kLongestLingerNap = 200 * kMicrosecond;
// Once nothing has happened for a while, a nap is this share of that while.
constexpr Nanos kIdleNapShare = 64;

}  // namespace

template <class Done>
void Shutdown::progress_until(Nanos deadline, Done done) noexcept {
    Nanos busy_at = port_.time().read();
    for (Nanos nap = kFirstLingerNap;;) {
        scheduler_.look_again();  // `done` may have collected send completions
        const bool busy = loop_.run() > 0 || loop_.next_work_time() == 0;
        const Nanos now = port_.time().read();
        if (done() || now >= deadline) return;
        if (busy) busy_at = now;
        const Nanos longest = std::max(kLongestLingerNap, (now - busy_at) / kIdleNapShare);
        nap = busy ? kFirstLingerNap : std::min(2 * nap, longest);
        if (!busy) port_.time().sleep(std::min(nap, deadline - now));
    }
}

void Shutdown::linger() noexcept {
    progress_until(linger_ == kNever ? kNever : port_.time().read() + linger_, [this] {
        return endpoints_.all_flows([](const Flow& flow) { return flow.lifecycle().has_ended(); });
    });
}

void Shutdown::say_farewell() noexcept {
    Nanos farewell = endpoints_.is_draining() ? kFarewellAfterDrain : kFarewell;
    for (const Flow& flow : endpoints_.flows()) {
        farewell = std::max(farewell, kFarewellRoundTrips * flow.sender().path().rtt().min());
    }
    const auto peer_knows = [](const Flow& flow) {
        return flow.lifecycle().phase() == Lifecycle::Phase::kEnded;
    };
    const auto all_know = [&] {
        return endpoints_.all_flows(peer_knows) && !port_.resets().has_waiting() &&
               port_.tx().await(port_.tx().ledger().posted());
    };
    // Many endpoints need several waits, so it goes on while confirmations come.
    const auto unconfirmed = [&] {
        return std::ranges::count_if(endpoints_.flows(), std::not_fn(peer_knows));
    };
    const Nanos end = port_.time().read() + std::min(linger_, port_.peer_timeout());
    std::ptrdiff_t before = 0;
    std::ptrdiff_t left = unconfirmed();
    do {
        progress_until(std::min(port_.time().read() + farewell, end), all_know);
        before = std::exchange(left, unconfirmed());
    } while (left > 0 && left < before && port_.time().last() < end);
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
