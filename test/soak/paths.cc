#include "soak/paths.h"

#include "model/actor.h"

namespace uct_ud::soak {

using model::pick;

void Paths::equip(sim::DeviceOptions& device) {
    device.paths = pick(world_, {4U, 1U, 2U, 3U, 16U, kMaxPaths});
    if (world_.one_in(4)) device.most_routes = pick(world_, {1U, 2U, 3U, 8U});
    if (world_.one_in(3)) device.path_delay = pick<Nanos>(world_, {2, 30}) * kMicrosecond;
    device.paths_need_proof = world_.one_in(3);
}

void Paths::lay() {
    for (std::size_t from = 0; from < world_.net.host_count(); ++from) {
        for (std::size_t to = 0; to < world_.net.host_count(); ++to) lay({from, to});
    }
}

void Paths::lay(Direction direction) {
    const auto [from, to] = direction;
    std::vector<sim::Way>& ways = world_.net.ways(from, to);
    if (world_.net.host(from).options().device.paths_need_proof && world_.one_in(4)) {
        ways.assign(kMaxPaths, {.loss = 1});
        ways.front() = {};
        ill_.insert(direction);
        return;
    }
    ways.resize(pick<std::size_t>(world_, {4, 2, 8}));
    const Nanos spread = pick<Nanos>(world_, {0, 1, 10}) * kMicrosecond;
    for (sim::Way& way : ways) way.delay = spread * static_cast<Nanos>(world_.choose(4));
    if (world_.one_in(3)) spoil(direction, kNever);
}

std::function<void()> Paths::spoil(const sim::Host& host, Nanos duration) {
    const std::size_t other = world_.choose(world_.net.host_count());
    std::vector<Direction> spoilt;
    for (const Direction& each : {Direction{host.index(), other}, Direction{other, host.index()}}) {
        if (!world_.one_in(3) && spoil(each, duration)) spoilt.push_back(each);
    }
    return [this, spoilt] {
        for (const Direction& each : spoilt) heal(each);
    };
}

bool Paths::spoil(Direction direction, Nanos duration) {
    if (ill_.contains(direction)) return false;
    sim::Network& net = world_.net;
    const auto [from, to] = direction;
    std::vector<sim::Way>& ways = net.ways(from, to);
    const std::size_t way = world_.one_in(2) ? 0 : world_.choose(ways.size());
    const sim::DeviceOptions& device = net.host(from).options().device;
    if (way == 0 && (device.paths == 1 || device.most_routes != sim::DeviceOptions{}.most_routes)) {
        if (duration == kNever) return false;
        world_.add_outage(net.host(from), net.host(to), duration);
    }
    ways[way].loss = pick(world_, {1.0, 1.0, 1.0, 0.3});
    ill_.insert(direction);
    net.note(fmt::format("{}>{}: way {} of {} loses {}", net.host(from).name(), net.host(to).name(),
                         way, ways.size(), ways[way].loss));
    return true;
}

void Paths::heal(Direction direction) {
    sim::Network& net = world_.net;
    const auto [from, to] = direction;
    for (sim::Way& way : net.ways(from, to)) way.loss = 0;
    ill_.erase(direction);
    net.note(fmt::format("{}>{}: all ways work", net.host(from).name(), net.host(to).name()));
}

}  // namespace uct_ud::soak
