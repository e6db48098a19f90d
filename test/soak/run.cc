#include "soak/run.h"

#include <algorithm>

#include "common/random.h"
#include "model/actor.h"
#include "soak/cards.h"
#include "soak/paths.h"

namespace uct_ud::soak {
namespace {

using model::App;
using model::pick;
using model::Side;

constexpr std::size_t kMostRemembered = 16;

enum class Fault : std::uint8_t {
    kReplay,
    kBackground,
    kPause,
    kPartition,
    kStorm,
    kStall,
    kNarrowPath,
    kNoRoute,
    kRestart,
    kDeviceDeath,
    kBadPath,
    kBadCard,
};

Nanos choose_timeout(sim::Random& random) {
    if (random.chance(0.08)) return Cards::kPeerTimeout;
    if (random.chance(0.03)) return 30 * kSecond;
    return (2 + random.below<Nanos>(7)) * kMillisecond;
}

class Run {
  public:
    Run(std::uint64_t seed, model::Totals& totals)
        : random_{mix(seed)}, world_{seed, choose_timeout(random_), totals}, net_{world_.net} {
        world_.chooser = [this](std::size_t count) { return random_.below(count); };
        net_.set_hook([this](const sim::Packet& packet) { return on_packet(packet); });
    }

    std::uint64_t play() {
        // Most faults need few steps, and short runs explore more beginnings.
        const std::size_t scale = world_.one_in(1000) ? 40 : world_.one_in(40) ? 4 : 1;
        if (world_.peer_timeout == Cards::kPeerTimeout) {
            cards_.emplace(world_);
        } else if (world_.one_in(2)) {
            paths_.emplace(world_);
        }
        world_.favours_bulk = world_.one_in(paths_ || cards_ ? 3 : 16);
        add_hosts(2 +
                  world_.choose(scale == 40  ? model::kMaxHosts - 1
                                : scale == 4 ? 4
                                             : 1) +
                  (world_.one_in(8) && scale == 1 ? 1 : 0));
        choose_faults();
        model::Actor actor{world_};
        for (std::size_t steps = scale * (4 + world_.choose(20)); steps > 0; --steps) {
            step(actor);
            model::check_world(world_);
            pass_time();
            model::check_world(world_);
        }
        if (!world_.one_in(8)) {
            stop_faults();
            model::settle(world_);
            if (world_.one_in(2)) model::drain(world_);
        }
        model::close_all(world_);
        return digest_;
    }

  private:
    sim::Fate on_packet(const sim::Packet& packet) {
        const auto start = std::span{packet.bytes}.first(wire::kHeaderSize);
        digest_ = mix(digest_ ^ wire::hash_bytes(start)) + packet.bytes.size() +
                  static_cast<std::uint64_t>(net_.now());
        if (replays_ && remembered_.size() < kMostRemembered && random_.chance(0.3)) {
            remembered_.push_back(packet);
        }
        return net_.now() < storm_until_ && random_.chance(0.5) ? sim::Fate::kDrop
                                                                : sim::Fate::kDeliver;
    }

    void add_hosts(std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) {
            sim::HostOptions options = model::choose_host(world_);
            if (paths_) paths_->equip(options.device);
            if (cards_) cards_->equip(options);
            apps_.push_back(&model::open(world_, net_.add_closed_host(options)));
        }
    }

    // The steady ones are mild enough that no endpoint may fail by them.
    void choose_faults() {
        sim::Faults& faults = net_.faults();
        faults.loss = pick(world_, {0.0, 0.02, 0.1});
        faults.burst = pick(world_, {0.0, 0.0, 0.01});
        faults.burst_length = 4;
        faults.duplicate = pick(world_, {0.0, 0.05, 0.3});
        faults.reorder = pick(world_, {0.0, 0.1, 0.5});
        faults.reorder_delay = pick<Nanos>(world_, {2, 20, 150}) * kMicrosecond;
        if (world_.one_in(6)) apps_[0]->host->device().options().post_failure = 0.03;
        for (int fault = 0; fault <= static_cast<int>(Fault::kDeviceDeath); ++fault) {
            if (world_.one_in(fault <= static_cast<int>(Fault::kBackground) ? 3 : 8)) {
                faults_.push_back(static_cast<Fault>(fault));
            }
        }
        if (paths_ && !world_.one_in(4)) spoil_paths();
        if (cards_) spoil_cards();
        replays_ = std::ranges::count(faults_, Fault::kReplay) > 0;
    }

    // A search for a pair of working paths takes up many of the retries that heavy loss needs.
    void spoil_paths() {
        paths_->lay();
        faults_.insert(faults_.end(), 1 + faults_.size(), Fault::kBadPath);
        net_.faults().loss = std::min(net_.faults().loss, 0.02);
        net_.faults().burst = 0;
    }

    // The faults of a whole device would be those of one card here.
    void spoil_cards() {
        cards_->lay();
        std::erase_if(faults_, [](Fault fault) {
            return fault == Fault::kStall || fault == Fault::kNoRoute ||
                   fault == Fault::kDeviceDeath;
        });
        faults_.insert(faults_.end(), 2 + 2 * faults_.size(), Fault::kBadCard);
    }

    void step(model::Actor& actor) {
        App*& app = apps_[world_.choose(apps_.size())];
        if (app->iface == nullptr) {
            app->host->resume();
            if (world_.one_in(2)) app = &model::open(world_, *app->host);
            return;
        }
        if (!faults_.empty() && world_.one_in(5)) {
            return inject(faults_[world_.choose(faults_.size())], *app);
        }
        if (world_.one_in(30)) return pair_endpoints(*app, *apps_[world_.choose(apps_.size())]);
        actor.act(*app, nullptr);
        if (!app->closing && world_.one_in(4)) model::check_idle_time(*app);
    }

    // Waiting on a full receiver is an endless exchange of probes, so waits end early by packets.
    void wait(Nanos duration, std::uint64_t most_packets) {
        const std::uint64_t end = net_.counters().sent + most_packets;
        net_.run_until([&] { return net_.counters().sent >= end; }, duration);
    }

    void pass_time() {
        if (world_.one_in(3)) return;
        if (cards_ && world_.one_in(4)) return wait(random_.below(500 * kMillisecond), 100);
        if (world_.one_in(60)) {
            return wait(random_.below(2 * world_.peer_timeout), world_.one_in(4) ? 150 : 20);
        }
        // Long enough for idle endpoints to give up their flows, or for time stamps to wrap.
        if (world_.one_in(100)) {
            const Nanos duration = pick<Nanos>(world_, {110, 70'000, 140'000}) * kMillisecond;
            return wait(std::min(duration, 60 * world_.peer_timeout), 16);
        }
        wait(random_.below(pick<Nanos>(world_, {3, 20, 20, 200}) * kMicrosecond), 24);
    }

    void pair_endpoints(App& one, App& other) {
        if (other.iface == nullptr) return;
        Side* first = model::create_endpoint(one);
        Side* second = model::create_endpoint(other);
        if (first == nullptr || second == nullptr) return;
        const Address address = first->endpoint->address();
        model::connect(*first, *second, second->endpoint->address());
        const Nanos delay = choose_duration();
        if (world_.one_in(2)) return model::connect(*second, *first, address);
        first->kept_waiting = second->kept_waiting = delay >= world_.peer_timeout / 8;
        after(delay, [first, second, address] {
            if (second->app->closing || second->endpoint == nullptr) return;
            model::connect(*second, *first, address);
        });
    }

    Nanos choose_duration() {
        const Nanos timeout = world_.peer_timeout;
        return random_.below(
            pick(world_, {50 * kMicrosecond, timeout / 8, timeout / 8, 2 * timeout}));
    }

    void after(Nanos delay, std::function<void()> action) {
        last_action_ = std::max(last_action_, net_.now() + delay);
        net_.after(delay, std::move(action));
    }

    void inject(Fault fault, App& app) {
        sim::Host& host = *app.host;
        Nanos duration = choose_duration();
        model::note(app, "fault {} for {} ns", static_cast<int>(fault), duration);
        switch (fault) {
            case Fault::kReplay:
                for (const sim::Packet& packet : remembered_) {
                    if (world_.one_in(3)) net_.inject(packet, random_.below(20 * kMicrosecond));
                }
                if (world_.one_in(4)) remembered_.clear();
                return;
            case Fault::kBackground:
                host.set_polling(sim::Polling::kBackground);
                return after(duration, [&host] { host.resume(); });
            case Fault::kPause:
                world_.add_outage(host, duration);
                host.pause();
                return after(duration, [&host] { host.resume(); });
            case Fault::kPartition: {
                const sim::Host& other = net_.host(world_.choose(net_.host_count()));
                world_.add_outage(host, other, duration);
                net_.block(host, other);
                if (world_.one_in(2)) net_.block(other, host);
                return after(duration, [this] { net_.heal(); });
            }
            case Fault::kStorm:
                for (const App* each : apps_) world_.add_outage(*each->host, duration);
                storm_until_ = net_.now() + duration;
                return after(duration, [] {});
            case Fault::kStall:
                world_.add_outage(host, duration);
                host.device().options().manual = true;
                return after(duration, [&host] {
                    if (host.is_open()) host.device().options().manual = false;
                });
            case Fault::kNarrowPath:
                net_.faults().path_mtu = pick<std::size_t>(world_, {256, 290, 700, 2048, kMaxMtu});
                return;
            case Fault::kNoRoute: {
                app.route_failed = true;
                // Each failure doubles the wait for the next attempt, up to about a second.
                const unsigned failures = ++host.device().options().route_failures;
                return world_.add_outage(host, kMillisecond << std::min(failures, 11U));
            }
            case Fault::kRestart:
                return model::kill(app);
            case Fault::kDeviceDeath:
                app.device_failed = true;
                return host.device().fail();
            case Fault::kBadPath:
                return after(duration, paths_->spoil(host, duration));
            case Fault::kBadCard:
                return after(duration, cards_->spoil(host));
        }
    }

    void stop_faults() {
        world_.on_callback = nullptr;
        net_.run_for(std::max<Nanos>(last_action_ - net_.now(), 0));
        net_.faults() = {};
    }

    sim::Random random_;
    model::World world_;
    sim::Network& net_;
    std::vector<App*> apps_;  // the latest of each host
    std::optional<Paths> paths_;
    std::optional<Cards> cards_;
    std::vector<Fault> faults_;
    bool replays_ = false;
    std::vector<sim::Packet> remembered_;
    Nanos storm_until_ = 0;
    Nanos last_action_ = 0;
    std::uint64_t digest_ = 0;
};

}  // namespace

std::uint64_t run(std::uint64_t seed, model::Totals& totals) { return Run{seed, totals}.play(); }

}  // namespace uct_ud::soak
