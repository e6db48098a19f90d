#include "uct_ud/iface/shutdown.h"

#include <functional>

namespace uct_ud {
namespace {

// For the peers to confirm our close. They may not be calling progress(), so it is short.
constexpr Nanos kFarewell = 10 * kMillisecond;
// A client that misses the end of a drain cannot tell what became of its requests.
constexpr Nanos kFarewellAfterDrain = kSecond;
constexpr Nanos kFarewellRoundTrips = 8;
constexpr std::uint32_t kFewestCloses = 8;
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

// Returns whether any was needed. A stranger has no ack to miss, and gets no further packets.
bool Shutdown::repeat_closes() noexcept {
    bool is_needed = false;
    for (Flow& flow : endpoints_.flows()) {
        Lifecycle& lifecycle = flow.lifecycle();
        if (lifecycle.phase() != Lifecycle::Phase::kAnnouncing || !lifecycle.was_established() ||
            flow.closes_sent() >= kFewestCloses) {
            continue;
        }
        lifecycle.on_retry();
        flow.wake_now();
        is_needed = true;
    }
    return is_needed;
}

// Nobody can ask for the final ack afterwards, and time alone does not make sure that it was sent:
// a flow's timeout may be longer than the farewell, the device slow, or this process not running.
void Shutdown::say_farewell() noexcept {
    Nanos farewell = endpoints_.is_draining() ? kFarewellAfterDrain : kFarewell;
    for (const Flow& flow : endpoints_.flows()) {
        farewell = std::max(farewell, kFarewellRoundTrips * flow.sender().path().rtt().min());
    }
    const auto unconfirmed = [this] {
        return std::ranges::count_if(endpoints_.flows(), std::not_fn(peer_knows));
    };
    const Nanos limit = std::min(linger_, port_.peer_timeout());
    const Nanos gap = std::min(farewell, limit / 2) / kFewestCloses;
    Nanos confirmed_at = port_.time().read();
    const Nanos end = confirmed_at + limit;
    std::ptrdiff_t left = unconfirmed();
    for (bool goes_on = true; goes_on;) {
        progress_until(std::min(port_.time().read() + gap, end), [this] { return all_know(); });
        const Nanos now = port_.time().last();
        if (all_know() || now >= end) return;
        const std::ptrdiff_t before = std::exchange(left, unconfirmed());
        if (left < before) confirmed_at = now;
        goes_on = left < before || repeat_closes() || now < confirmed_at + farewell;
    }
    const PostNumber last = port_.tx().ledger().posted();
    if (left > 0) progress_until(end, [&] { return port_.tx().await(last); });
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
