// What holds between calls, and how a run must end.
#include <algorithm>

#include "model/inner.h"
#include "uct_ud/api/stepping.h"

namespace uct_ud::model {
namespace {

// A few calls may only tidy up. This many in a row are a loop.
constexpr unsigned kMostFutilePolls = 16;
// Far more than any recovery needs: the point is to tell slow from never.
constexpr Nanos kTimeoutsToFinish = 100;

std::uint64_t activity_of(App& app) {
    // A held part is joined to its message without a callback.
    return app.callbacks - (app.iface->stats().rx_spare_buffers_in_use << 32U) +
           app.host->sum([](const sim::Device& card) {
               return card.counters().posts + card.counters().polled + card.counters().tail_signals;
           });
}

bool is_running(const App& app) { return app.iface != nullptr && !app.closing; }

// Null if nothing.
const char* what_is_unfinished(Side& side) {
    if (awaits_callback(side)) return "an operation or a request never ends";
    if (side.endpoint != nullptr && current_error(side) != Status::kOk) {
        const bool told = side.told_of_error || side.canceled;
        if (!told) return "its error handler never runs";
    } else if (side.endpoint != nullptr && side.has_address && !side.endpoint->connected()) {
        return "its handshake never ends";
    }
    if (side.delivered == side.sent.size()) return nullptr;
    const bool excused = side.error != Status::kOk || (side.closed && has_any_cause(side));
    return excused ? nullptr : "a message neither arrives nor fails";
}

std::string what_is_unfinished(App& app) {
    for (Side* side : app.sides) {
        if (const char* what = what_is_unfinished(*side)) {
            return fmt::format("#{}: {}", side->number, what);
        }
    }
    if (!std::ranges::all_of(app.operations, &Operation::silent)) return "a flush never ends";
    const IfaceStats stats = app.iface->stats();
    if (stats.rx_spare_buffers_in_use > 0) return "receive buffers never come back";
    return {};
}

std::string what_is_undrained(App& app) {
    const bool waits =
        std::ranges::count(app.operations, Operation::Kind::kDrain, &Operation::kind) > 0;
    return waits ? "a drain never ends" : "";
}

std::string what_is_held(App& app) {
    const IfaceStats stats = app.iface->stats();
    if (stats.endpoints + stats.active_endpoints > 0) return "endpoints are never freed";
    if (stats.tx_buffers_in_use + stats.tx_overflow_bytes > 0)
        return "send buffers never come back";
    if (stats.rx_spare_buffers_in_use > 0) return "receive buffers never come back";
    if (stats.address_handles > 0) return "address handles are never freed";
    if (!std::ranges::all_of(app.operations, &Operation::silent)) return "an operation never ends";
    return {};
}

void stop_holding_back(World& world) {
    world.chooser = nullptr;
    world.on_callback = nullptr;
    check_world(world);
    for (App& app : world.apps) {
        if (!is_running(app)) continue;
        for (; app.batches > 0; --app.batches) app.iface->end_batch();
        while (!app.kept.empty()) release_kept(app, 0);
        while (!app.offers.empty()) decide_offer(app, 0);
    }
}

// Looks seldom, and wakes no host, so that a lost wakeup is a stall.
void run_until_none(World& world, std::string (*find_problem)(App&)) {
    std::string problem;
    const auto solved = [&] {
        for (App& app : world.apps) {
            problem = is_running(app) ? find_problem(app) : "";
            if (problem.empty()) continue;
            problem.insert(0, app.host->name() + ": ");
            return false;
        }
        return true;
    };
    const Nanos limit = kTimeoutsToFinish * world.peer_timeout;
    const Nanos start = world.net.now();
    Nanos next_look = start;
    const auto look = [&] {
        const Nanos now = world.net.now();
        if (now < next_look) return false;
        next_look = now + (now - start) / 2 + 20 * kMicrosecond;
        return solved();
    };
    if (!world.net.run_until(look, limit) && !solved()) {
        for (Side* side : world.sides) {
            if (side->endpoint == nullptr || !is_running(*side->app)) continue;
            note(*side->app, "#{} is:\n{}", side->number, side->endpoint->dump());
        }
        fail(problem);
    }
    check_world(world);
}

}  // namespace

World::World(std::uint64_t seed, Nanos timeout, Totals& sums)
    : peer_timeout{timeout}, totals{sums}, net{seed} {
    set_traced(&net);
}

World::~World() {
    totals.packets += net.counters().sent;
    totals.lost += net.counters().lost;
    set_traced(nullptr);
}

void World::add_outage(const sim::Host& one, const sim::Host& other, Nanos duration) {
    outage[other.index()][one.index()] = outage[one.index()][other.index()] += duration;
}

void World::add_outage(const sim::Host& host, Nanos duration) {
    for (std::size_t i = 0; i < net.host_count(); ++i) add_outage(host, net.host(i), duration);
}

void watch_polling(App& app) {
    app.host->set_loop([&app, endpoints = std::uint64_t{0}]() mutable {
        const std::uint64_t activity = activity_of(app);
        if (std::exchange(app.activity, activity) != activity || idle_time(*app.iface) > 0) {
            app.futile_polls = 0;
            endpoints = app.host->is_open() ? app.iface->stats().endpoints : 0;
        }
        // Each endpoint may have an expired timer or a notice, and a call takes only some of those.
        // Half-open ones count too, though they have no Side.
        const std::size_t for_timers = std::max<std::size_t>(app.sides.size(), endpoints) /
                                       app.host->options().thresholds.flows_at_once;
        expect(++app.futile_polls < kMostFutilePolls + for_timers, app,
               "idle_time() stays 0 with no work done");
    });
}

void check_idle_time(App& app) {
    // The device's news, and posts that the user holds back, and a bond's upkeep, are not for
    // idle_time() to know.
    if (app.batches > 0 || app.device_failed || app.host->cards().size() > 1 ||
        app.host->device().arm(true) == 0 || idle_time(*app.iface) == 0) {
        return;
    }
    const std::uint64_t before = activity_of(app);
    note(app, "polls while idle");
    const unsigned work = app.host->progress();
    expect(work == 0 && app.host->is_open() && activity_of(app) == before, app,
           "progress() had work before idle_time() was over");
}

void on_gone(App& app) {
    expect(!app.host->is_open(), app, "the interface outlived its close()");
    expect(std::ranges::all_of(app.operations, &Operation::silent), app,
           "an operation had not completed at the end of close()");
    for (Side* side : app.sides) {
        expect(side->open_requests == 0, *side, "a request was left at the end of close()");
        side->endpoint = nullptr;
    }
    app.iface = nullptr;
    app.kept.clear();
    app.offers.clear();
}

void check_world(World& world) {
    for (App& app : world.apps) {
        if (app.iface == nullptr) continue;
        if (app.closing) {
            on_gone(app);
            continue;
        }
        const Config& config = app.config;
        const IfaceStats stats = app.iface->stats();
        // An offer that arrives early, or in the background, counts against the spare buffers. With
        // settings this small, each connection that there has been may add one of each.
        const std::size_t floors = app.sides.size() + stats.endpoints;
        std::size_t most_heap = config.tx_overflow + floors * 20 * (config.mtu + 128);
        std::size_t most_spares = config.rx_spare_buffers + floors;
        // Each may pass either limit by one message. The smallest packets take under twice their
        // data on the heap.
        for (const Side* side : app.sides) {
            most_heap += 2 * side->longest_eager;
            most_spares += side->heaviest_kept - 1;
            if (side->endpoint != nullptr) check_marks(*side);
        }
        // And each may be putting one message together.
        most_spares += stats.active_endpoints;
        expect(stats.endpoints <= config.max_endpoints &&
                   stats.tx_buffers_in_use <= config.tx_buffers &&
                   app.offers.size() <= config.max_offers + config.rx_spare_buffers + 2 * floors,
               app, "it holds more than its configuration allows");
        expect(stats.tx_overflow_bytes <= most_heap, app, "it holds too much heap for sending");
        expect(stats.rx_spare_buffers_in_use <= most_spares, app,
               "it holds too many received packets");
        // What is meant for an earlier opening names that one's addresses.
        const std::uint64_t foreign =
            world.is_renumbered[app.host->index()] ? 0 : stats.dropped_foreign;
        expect(world.forged || stats.dropped_malformed + stats.dropped_out_of_window + foreign +
                                       stats.dropped_version ==
                                   0,
               app, "an honest peer's packet was taken for a bad one");
        app.host->check_leaks();
        validate(*app.iface);
    }
    if (!world.net.violations().empty()) fail(world.net.violations().front());
}

void settle(World& world) {
    world.net.note("the faults stop");
    stop_holding_back(world);
    // What a draining interface has refused fails only when that closes.
    run_until_none(world, what_is_undrained);
    for (App& app : world.apps) {
        if (is_running(app) && app.draining) close(app);
    }
    run_until_none(world, what_is_unfinished);
    for (App& app : world.apps) {
        if (is_running(app)) flush(app);
    }
    run_until_none(world, what_is_unfinished);
}

void drain(World& world) {
    world.net.note("all endpoints close");
    stop_holding_back(world);
    world.on_callback = [](App& /*app*/, Side* side) {
        if (side != nullptr && side->endpoint != nullptr) close(*side, CloseMode::kCancel);
    };
    for (Side* side : world.sides) world.on_callback(*side->app, side);
    run_until_none(world, what_is_held);
}

void close_all(World& world) {
    check_world(world);
    for (App& app : world.apps) {
        if (is_running(app)) close(app);
        check_world(world);
    }
}

}  // namespace uct_ud::model
