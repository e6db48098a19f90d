#include "search/schedule.h"

#include <algorithm>

#include "uct_ud/api/stepping.h"

namespace uct_ud::search {
namespace {

using model::App;
using model::Side;

// The few timers of a schedule stay far below a quarter of this, so no endpoint may time out.
constexpr Nanos kPeerTimeout = 10 * kSecond;
// A host whose next packet is further off than this has no timer event.
constexpr Nanos kLongestWait = 20 * kMillisecond;

enum class Action : std::uint8_t {
    // For a packet in flight.
    kDeliver,
    kDrop,
    kDuplicate,
    kHold,
    kDeliverHeld,
    // For a host.
    kRead,
    kComplete,
    kTimer,
    kClose,
    kCancel,
    kReconnect,
};
constexpr std::array kActionNames{"deliver",      "drop",   "duplicate", "hold",
                                  "deliver held", "read",   "complete",  "timer",
                                  "close",        "cancel", "reconnect"};

struct Event {
    Action action;
    std::size_t subject;
};

class Stage {
  public:
    Stage(Scene scene, model::Totals& totals) : world_{1, kPeerTimeout, totals}, net_{world_.net} {
        sim::HostOptions options;
        options.config.mtu = 256;
        options.config.max_inline = 0;
        options.config.tx_buffers = options.config.tx_queue_depth = 12;
        options.config.rx_spare_buffers = 8;
        options.config.idle_timeout = {};
        options.device.manual = true;
        for (App*& app : apps_) {
            app = &model::open(world_, net_.add_closed_host(options));
            app->host->pause();
        }
        net_.set_hook([](const sim::Packet& /*packet*/) { return sim::Fate::kHold; });
        for (Side* side : connect(scene)) {
            if (side != nullptr) queue_data(*side);
        }
        for (App* app : apps_) poll(*app);
    }

    // Empty if nothing is in flight.
    std::vector<Event> possible_events() {
        std::vector<Event> events;
        events.reserve(32);
        const auto for_packets = [&](Action action, const std::vector<sim::Packet>& packets) {
            for (std::size_t i = 0; i < packets.size(); ++i) events.push_back({action, i});
        };
        const auto for_hosts = [&](Action action, auto is_possible) {
            for (std::size_t i = 0; i < apps_.size(); ++i) {
                if (is_possible(*apps_[i])) events.push_back({action, i});
            }
        };
        const auto is_timed = [](App& app) { return idle_time(*app.iface) < kLongestWait; };
        for_packets(Action::kDeliver, net_.held());
        for_hosts(Action::kRead, [](App& app) { return app.host->device().unread_posts() > 0; });
        for_hosts(Action::kComplete, [](App& app) { return app.host->device().can_complete(); });
        // After a loss, the schedule goes on with the timer that repairs it.
        if (events.empty() && !awaits_repair_) return events;
        for_hosts(Action::kTimer, is_timed);
        if (events.empty()) return events;
        for (const Action action : {Action::kDrop, Action::kDuplicate, Action::kHold}) {
            for_packets(action, net_.held());
        }
        for_packets(Action::kDeliverHeld, parked_);
        for_hosts(Action::kClose, [](App& app) { return first_open(app) != nullptr; });
        for_hosts(Action::kCancel, [](App& app) { return first_open(app) != nullptr; });
        for_hosts(Action::kReconnect, [](App& app) { return first_open(app) == nullptr; });
        return events;
    }

    void apply(const Event& event) {
        if (model::is_tracing()) {
            net_.note(fmt::format("-- {} {}", kActionNames[static_cast<std::size_t>(event.action)],
                                  event.subject));
        }
        if (event.action <= Action::kDeliverHeld) {
            move_packet(event);
        } else {
            drive_host(event.action, *apps_[event.subject], *apps_[1 - event.subject]);
        }
        model::check_world(world_);
    }

    // What was held arrives after everything else.
    void finish() {
        net_.set_hook({});
        net_.release_held();
        for (App* app : apps_) {
            app->host->device().options().manual = false;
            app->host->resume();
        }
        model::settle(world_);
        if (!parked_.empty()) {
            for (sim::Packet& packet : parked_) net_.inject(std::move(packet));
            net_.run_for(100 * kMicrosecond);
            model::settle(world_);
        }
        for (App* app : apps_) {
            if (!anyone_closed_ && app->sides.size() != 1) {
                model::fail(app->host->name() + " has not ended with exactly one endpoint");
            }
        }
        model::drain(world_);
        model::close_all(world_);
    }

  private:
    static Side* first_open(App& app) {
        const auto found = std::ranges::find_if(app.sides, &Side::endpoint);
        return found != app.sides.end() ? *found : nullptr;
    }

    static void queue_data(Side& side) {
        static_cast<void>(model::send(side, {}));
        static_cast<void>(model::send(side, {.kind = model::SendKind::kZeroCopy, .size = 40}));
    }

    static void poll(App& app) {
        constexpr int kMostPolls = 16;
        int polls = 0;
        do {
            app.host->progress();
            if (++polls == kMostPolls) model::fail("idle_time() stays 0");
        } while (idle_time(*app.iface) == 0);
    }

    std::array<Side*, 2> connect(Scene scene) {
        const auto [a, b] = apps_;
        if (scene == Scene::kOneSided) return {model::connect(*a, *b), nullptr};
        if (scene == Scene::kCrossed) return {model::connect(*a, *b), model::connect(*b, *a)};
        const std::array sides{model::create_endpoint(*a), model::create_endpoint(*b)};
        model::connect(*sides[0], *sides[1], sides[1]->endpoint->address());
        model::connect(*sides[1], *sides[0], sides[0]->endpoint->address());
        return sides;
    }

    void move_packet(const Event& event) {
        auto& packets = event.action == Action::kDeliverHeld ? parked_ : net_.held();
        sim::Packet packet = std::move(packets[event.subject]);
        packets.erase(packets.begin() + static_cast<std::ptrdiff_t>(event.subject));
        if (event.action == Action::kDuplicate || event.action == Action::kHold) {
            parked_.push_back(packet);
        }
        if (event.action == Action::kDrop || event.action == Action::kHold) {
            awaits_repair_ = true;
            return;
        }
        App& receiver = *apps_[packet.to];
        net_.run_for(kMicrosecond);
        net_.deliver(std::move(packet));
        poll(receiver);
    }

    // Until it posts something.
    void run_timers(App& app) {
        const sim::DeviceCounters& counters = app.host->device().counters();
        const std::uint64_t before = counters.posts + counters.tail_signals;
        const Nanos end = net_.now() + kLongestWait;
        while (counters.posts + counters.tail_signals == before &&
               idle_time(*app.iface) < end - net_.now()) {
            net_.run_for(idle_time(*app.iface));
            poll(app);
        }
        awaits_repair_ = false;
    }

    void drive_host(Action action, App& app, App& peer) {
        if (action == Action::kRead) {
            app.host->device().read_next();
        } else if (action == Action::kComplete) {
            app.host->device().complete_next();
        } else if (action == Action::kTimer) {
            run_timers(app);
        } else if (action == Action::kReconnect) {
            queue_data(*model::connect(app, peer));
        } else {
            anyone_closed_ = true;
            model::close(*first_open(app),
                         action == Action::kClose ? CloseMode::kGraceful : CloseMode::kCancel);
        }
        poll(app);
    }

    model::World world_;
    sim::Network& net_;
    std::array<App*, 2> apps_{};
    std::vector<sim::Packet> parked_;
    bool awaits_repair_ = false;
    bool anyone_closed_ = false;
};

}  // namespace

std::vector<std::size_t> play(Scene scene, std::span<const Departure> departures,
                              std::size_t most_steps, model::Totals& totals) {
    Stage stage{scene, totals};
    std::vector<std::size_t> counts;
    while (counts.size() < most_steps) {
        const std::vector<Event> events = stage.possible_events();
        if (events.empty()) break;
        const auto departure = std::ranges::find(departures, counts.size(), &Departure::step);
        const std::size_t chosen = departure != departures.end() ? departure->event : 0;
        if (chosen >= events.size()) model::fail("the schedule names an event that cannot happen");
        counts.push_back(events.size());
        stage.apply(events[chosen]);
    }
    stage.finish();
    return counts;
}

}  // namespace uct_ud::search
