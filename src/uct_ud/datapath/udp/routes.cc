#include "uct_ud/datapath/udp/routes.h"

#include <algorithm>
#include <ctime>
#include <memory>
#include <new>

namespace uct_ud::udp {
namespace {

/// How long one address may go unanswered before the others are tried too.
constexpr Nanos kSearchInterval = 20 * kMillisecond;

/// Lower is likelier to work. With no route, a policy rule or a later route may still lead there.
int distance(const KernelRoute* route) noexcept {
    if (route == nullptr) return 3;
    if (route->destination.is_default()) return 2;
    return route->is_on_link() ? 0 : 1;
}

}  // namespace

Nanos coarse_time() noexcept {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * kSecond + now.tv_nsec;
}

std::span<const Target> HostRoute::search(std::uint32_t port, Nanos now) noexcept {
    // A peer sends from many ports. But a private address may belong to another host as well, so
    // if we know of one that claims it, only the peer's main port is proof.
    const auto heard = std::ranges::find_if(targets_, [&](const Target& other) {
        const Contact& contact = *other.contact;
        return now - contact.time < kSilence && (contact.users == 1 || contact.port == port);
    });
    if (heard != targets_.end()) {
        std::rotate(targets_.begin(), heard, heard + 1);
        return {};
    }
    const bool was_answered = target().contact->time >= asked_at_;
    if (!was_answered && now - asked_at_ < kSearchInterval) return {};
    asked_at_ = now;
    return was_answered ? std::span<Target>{} : std::span{targets_}.subspan(1);
}

Routes::~Routes() { routes_.clear_and_dispose(std::default_delete<HostRoute>{}); }

const char* Routes::obstacle(const DeviceAddress& peer) const noexcept {
    if (peer.link != LinkKind::kUdp) {
        return "the datapaths differ; set the same datapath (UCTUD_DATAPATH) on both sides";
    }
    const AddressList addresses = host_addresses_of(peer);
    if (peer.port == 0 || peer.port > 0xffff || !std::ranges::all_of(addresses, is_unicast)) {
        return "no interface can have that address; pass the peer's address on unchanged";
    }
    if (std::ranges::none_of(addresses, [&](const IpAddress& ip) { return socket_.speaks(ip); })) {
        return "the IP versions differ; set device (UCTUD_DEVICE) to the same kind of address "
               "on both sides, or leave it empty on a host that has both";
    }
    if (is_loopback(binding_.local.ip) && !is_this_host(addresses)) {
        return "a loopback address reaches only this host; set device (UCTUD_DEVICE) to a "
               "network interface";
    }
    return nullptr;
}

bool Routes::is_this_host(const AddressList& addresses) const noexcept {
    return std::ranges::all_of(addresses,
                               [&](const IpAddress& ip) { return host_.has_address(ip); });
}

AddressList Routes::rank(const AddressList& addresses) const noexcept {
    // An address that this host has too, as every Docker host has 172.17.0.1, leads only here.
    const auto is_remote = [&](const IpAddress& ip) { return !host_.has_address(ip); };
    const auto is_spoken = [&](const IpAddress& ip) { return socket_.speaks(ip); };
    const auto is_nearer = [&](const IpAddress& one, const IpAddress& other) {
        return distance(host_.route_to(one)) < distance(host_.route_to(other));
    };
    AddressList ranked;
    for (const IpAddress& ip : addresses) {
        if (is_spoken(ip) && is_remote(ip)) {
            ranked.insert(std::ranges::upper_bound(ranked, ip, is_nearer), ip);
        }
    }
    if (ranked.empty()) ranked.push_back(*std::ranges::find_if(addresses, is_spoken));
    return ranked;
}

// The kernel routes by destination, whatever the socket is bound to. Where the named interface has
// as specific a route as the one that would be taken, as with two cards on one subnet, it wins.
std::uint32_t Routes::forced_interface(const IpAddress& ip) const noexcept {
    if (!binding_.named || host_.has_address(ip)) return 0;
    const KernelRoute* const named = host_.route_to(ip, binding_.local.interface);
    const KernelRoute* const usual = host_.route_to(ip);
    const bool competes = named != nullptr && named->interface != usual->interface &&
                          named->destination.bits == usual->destination.bits;
    return competes ? binding_.local.interface_index : 0;
}

HostRoute* Routes::add(const DeviceAddress& peer) noexcept {
    const AddressList addresses = rank(host_addresses_of(peer));
    auto* const route = new (std::nothrow) HostRoute;
    if (route == nullptr) return nullptr;
    routes_.push_back(*route);
    route->host_ = route;
    route->is_this_host_ = is_this_host(addresses);
    try {
        route->targets_.reserve(addresses.size());
        for (const IpAddress& ip : addresses) {
            Contact& contact = contacts_[ip];
            ++contact.users;
            route->targets_.push_back(
                {.address = {socket_.family, ip, binding_.local.interface_index},
                 .contact = &contact,
                 .interface_index = forced_interface(ip),
                 .takes_trains = socket_.segments_sends});
        }
    } catch (const std::bad_alloc&) {
        remove(*route);
        return nullptr;
    }
    route->target_ = route->targets_.data();
    return route;
}

void Routes::remove(HostRoute& route) noexcept {
    for (const Target& target : route.targets_) {
        if (--target.contact->users == 0) contacts_.erase(target.address.ip());
    }
    routes_.erase_and_dispose(routes_.iterator_to(route), std::default_delete<HostRoute>{});
}

// Whoever names ports has opened just those in a firewall, and counts on one for each interface.
std::uint32_t Routes::count_paths(const PathRoute& route) const noexcept {
    return route.is_this_host_ || binding_.first_port != 0 ? 1 : kPaths;
}

PathRoute* Routes::add_path(HostRoute& first, std::uint32_t path) noexcept {
    if (!first.further_) first.further_.reset(new (std::nothrow) std::array<PathRoute, kPaths - 1>);
    if (!first.further_) return nullptr;
    PathRoute& route = (*first.further_)[path - 1];
    route = static_cast<const PathRoute&>(first);
    route.path_ = path;
    route.plain_for_ = 0;
    return &route;
}

void Routes::on_arrivals(std::span<const SocketAddress> sources) noexcept {
    const Nanos now = coarse_time();
    for (const SocketAddress& source : sources) {
        const auto found = contacts_.find(source.ip());
        if (found == contacts_.end()) continue;
        found->second.time = now;
        found->second.port = source.port();
    }
}

}  // namespace uct_ud::udp
