#include "uct_ud/core/shutdown.h"

#include <algorithm>

#include "uct_ud/core/close.h"
#include "uct_ud/core/control.h"
#include "uct_ud/core/failure.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/progress.h"

namespace uct_ud {
namespace {

// For the peers to confirm our close. They may not be calling progress(), so it is short.
constexpr Nanos kFarewell = 10 * kMillisecond;
constexpr Nanos kFarewellRoundTrips = 8;
constexpr Nanos kLongestNap = 200 * kMicrosecond;

template <class Done>
void progress_until(Engine& engine, Nanos deadline, Done done) noexcept {
    Nanos nap = 2 * kMicrosecond;
    while (true) {
        engine.quiet_until = 0;  // as on entering any call: `done` may have collected completions
        const bool busy = progress(engine) > 0 || next_work_time(engine) == 0;
        const Nanos left = deadline - engine.time.read();
        if (done() || left <= 0) return;
        nap = busy ? 2 * kMicrosecond : std::min(2 * nap, kLongestNap);
        if (!busy) engine.time.sleep(std::min(nap, left));
    }
}

template <class Predicate>
bool no_flow(Engine& engine, Predicate predicate) noexcept {
    const auto found = std::ranges::find_if(engine.active, predicate);
    if (found == engine.active.end()) return true;
    engine.active.splice(engine.active.begin(), engine.active, found);  // found at once next time
    return false;
}

void cancel_all(Engine& engine) noexcept {
    engine.holds_close_notices = false;
    for (Flow& flow : engine.active) {
        fail(flow.connection, Cause::kClosed);
        flow.wants_repeat = flow.owes_close;
        wake_now(flow);
    }
}

void linger(Engine& engine) noexcept {
    const Nanos deadline = engine.time.read() + engine.config.linger.count();
    progress_until(engine, deadline, [&engine] {
        return no_flow(engine, [](const Flow& flow) { return !flow.connection.failed(); });
    });
    cancel_all(engine);

    Nanos farewell = kFarewell;
    for (const Flow& flow : engine.active) {
        farewell = std::max(farewell, kFarewellRoundTrips * flow.rtt.min());
    }
    farewell = std::min(farewell, engine.config.linger.count());
    progress_until(engine, engine.time.read() + farewell, [&engine] {
        return no_flow(engine, [](const Flow& flow) { return flow.owes_close; }) &&
               engine.tx.await(engine.tx.ledger().posted());
    });
}

// Only the end of the device makes sure that it reads no user memory, should it have stalled.
void run_last_callbacks(Engine& engine) noexcept {
    engine.in_callbacks = true;
    engine.tx.flush();
    if (!engine.tx.await(engine.tx.ledger().posted())) {
        engine.datapath.reset();
        engine.tx.on_device_gone();
    }
    engine.operations.finish_all(engine.flushes, engine.close_status);
    do {
        engine.operations.collect();
        for (Flow& flow : engine.active) {
            if (has_last_callbacks(flow)) post_notice(flow);
        }
    } while (engine.operations.dispatch() + dispatch_notices(engine) > 0);
}

}  // namespace

void begin_shutdown(Engine& engine) noexcept {
    engine.closing = true;
    engine.datapath->stop_receiving();
    engine.holds_close_notices = engine.connections.size() > engine.device.rx_depth / 4;
    const BatchScope batch{engine.tx, true};
    engine.connections.for_each([](Connection& connection) {
        const bool idle = connection.flow == nullptr;
        if ((idle && connection.failed()) ||
            is_error(close(connection, CloseMode::kGraceful, nullptr))) {
            connection.owner = Owner::kNobody;
        }
    });
}

Status finish_shutdown(Engine& engine) noexcept {
    engine.background.stop();
    engine.shutting_down = true;
    engine.armed = false;
    linger(engine);
    run_last_callbacks(engine);
    const Status status = engine.close_status;
    delete &engine;
    return status;
}

}  // namespace uct_ud
