#include "uct_ud/iface/shutdown.h"

#include <functional>

namespace uct_ud {
namespace {

// For the peers to confirm our close. They may not be calling progress(), so it is short.
constexpr Nanos kFarewell = 10 * kMillisecond;
// A client that misses the end of a drain cannot tell what became of its requests.
constexpr Nanos kFarewellAfterDrain = kSecond;
constexpr unsigned kFarewellTries = 8;
constexpr Nanos kFirstLingerNap = 2 * kMicrosecond;
constexpr Nanos kLongestLingerNap = 200 * kMicrosecond;
// Once nothing has happened for a while, a nap is this share of that while.
constexpr Nanos kIdleNapShare = 64;

bool peer_knows(const Flow& flow) noexcept {
    return flow.lifecycle().phase() == Lifecycle::Phase::kEnded;
}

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

bool Shutdown::all_know() noexcept {
    return endpoints_.all_flows(peer_knows) && !port_.resets().has_waiting() &&
           port_.tx().await(port_.tx().ledger().posted());
}

void Shutdown::repeat_closes() noexcept {
    for (Flow& flow : endpoints_.flows()) {
        if (peer_knows(flow)) continue;
        flow.lifecycle().on_retry();
        flow.wake_now();
    }
}

// It takes longer than `wait` while CLOSEs are in line for a device that still takes packets.
void Shutdown::await_confirmations(std::uint64_t closes, Nanos wait, Nanos end) noexcept {
    const Transmitter& tx = port_.tx();
    const std::uint64_t all_posted = tx.post_count() + closes;
    std::uint64_t before = 0;
    do {
        before = tx.post_count();
        progress_until(std::min(port_.time().read() + wait, end), [this] { return all_know(); });
    } while (scheduler_.has_blocked() && before < tx.post_count() && tx.post_count() < all_posted &&
             port_.time().last() < end);
}

// Nobody can ask for the final ack afterwards. So it counts tries, not time: a flow's own timeout
// may be longer than the whole farewell, and this process may not run for as long.
void Shutdown::say_farewell() noexcept {
    Nanos wait = (endpoints_.is_draining() ? kFarewellAfterDrain : kFarewell) / kFarewellTries;
    for (const Flow& flow : endpoints_.flows()) {
        wait = std::max(wait, flow.sender().path().rtt().min());
    }
    const auto unconfirmed = [this] {
        return static_cast<std::uint64_t>(
            std::ranges::count_if(endpoints_.flows(), std::not_fn(peer_knows)));
    };
    const Nanos end = port_.time().read() + std::min(linger_, port_.peer_timeout());
    std::uint64_t left = unconfirmed();
    unsigned futile_tries = 0;
    do {
        if (futile_tries > 0) repeat_closes();
        await_confirmations(left, wait, end);
        const std::uint64_t before = std::exchange(left, unconfirmed());
        futile_tries = left < before ? 0 : futile_tries + 1;
    } while (futile_tries < kFarewellTries && !all_know() && port_.time().last() < end);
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
