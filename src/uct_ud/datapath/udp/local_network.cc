#include "uct_ud/datapath/udp/local_network.h"

#include <algorithm>
#include <ctime>

#include "uct_ud/datapath/host/locality.h"

namespace uct_ud::udp {
namespace {

constexpr Nanos kAgeOfAddress = 10 * kMillisecond;
constexpr Nanos kAgeOverCost = 200;
/// With no route of its own, a policy rule or a later route may still lead there.
constexpr std::uint8_t kUnknownDistance = 6;

const IpAddress& ip_of(const Card& card) noexcept { return card.address.host; }

/// Those that decide what the cards reach. Containers come and go with others.
std::vector<KernelRoute> routes_of(const Binding& binding, const HostNetwork& host) {
    std::vector<KernelRoute> routes;
    std::ranges::copy_if(host.routes(), std::back_inserter(routes), [&](const KernelRoute& route) {
        return !is_link_local(route.destination.base) &&
               std::ranges::count(binding.cards, route.interface, &LocalAddress::interface) > 0;
    });
    return routes;
}

}  // namespace

Nanos coarse_time() noexcept {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * kSecond + now.tv_nsec;
}

bool is_narrow(const LocalAddress& card, const Binding& binding, std::uint32_t mtu) noexcept {
    return card.interface_mtu < binding.local.interface_mtu && datagram_mtu(card, 0) < mtu;
}

Cards rank_cards(const Binding& binding, std::uint32_t rails, const DeviceAddress& like) {
    Cards cards{.rails = count_rails(rails, binding.names)};
    std::vector<std::uint32_t> cables;
    std::vector<Merit> merits;
    const auto cable_of = [&](const LocalAddress& local) {
        return static_cast<std::size_t>(std::ranges::find(cables, local.interface_index) -
                                        cables.begin());
    };
    for (const LocalAddress& local : binding.cards) {
        if (cable_of(local) < cables.size()) continue;
        cables.push_back(local.interface_index);
        // A tunnel runs over another card, whatever speed it claims.
        const bool counts = local.has_carrier && !local.on_tunnel && !local.on_loopback;
        merits.push_back({counts ? 1 + link_bits_per_second(local.interface) : 0,
                          is_near("/sys/class/net/" + local.interface)});
    }
    for (const LocalAddress& local : binding.cards) {
        if (is_loopback(local.ip)) continue;
        const std::size_t cable = cable_of(local);
        Card card{.address = like,
                  .device = static_cast<std::uint8_t>(cable % 16),
                  .tier = tier_of(merits[cable], merits, cards.rails)};
        card.address.host = local.ip;
        if (is_narrow(local, binding, like.mtu)) card.tier |= 1U;  // last among its equals
        cards.all.insert(std::ranges::upper_bound(cards.all, card.tier, {}, &Card::tier), card);
    }
    return cards;
}

DeviceAddress address_of(const Binding& binding, const Socket& socket) noexcept {
    DeviceAddress address{.port = socket.bound.port(),
                          .mtu = static_cast<std::uint16_t>(socket.mtu)};
    static_cast<void>(set_host_addresses(address, binding.addresses));  // they were chosen to fit
    if (binding.is_wildcard) address.flags |= DeviceAddress::kEveryAddress;
    return address;
}

LocalNetwork::LocalNetwork(const Socket& socket, const Config& config, HostNetwork host,
                           Binding binding)
    : socket_{socket},
      device_{config.device},
      rails_{config.rails},
      follows_{binding.is_wildcard},
      host_{std::move(host)},
      address_{address_of(binding, socket)} {
    adopt(std::move(binding));
}

void LocalNetwork::adopt(Binding binding) {
    Cards cards =
        rank_cards(binding, rails_,
                   {.port = socket_.bound.port(), .mtu = static_cast<std::uint16_t>(socket_.mtu)});
    for (Card& card : cards.all) {
        const auto known = std::ranges::find(cards_.all, ip_of(card), ip_of);
        card.id = known != cards_.all.end() ? known->id : ++last_id_;
    }
    cards.version = cards_.version + (cards.all != cards_.all ? 1 : 0);
    cards_ = std::move(cards);
    binding_ = std::move(binding);
}

// A thread that has left the socket's namespace would read another host's network.
std::optional<HostNetwork> LocalNetwork::read_if_due(Pace& pace, Nanos max_age) const {
    const Nanos now = coarse_time();
    if (now - pace.read_at < std::max(max_age, pace.least_age)) return {};
    pace.read_at = now;
    if (namespace_of(-1) != namespace_of(socket_.fd.get())) return {};
    const auto processor_time = [] {
        timespec used{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        return used.tv_sec * kSecond + used.tv_nsec;
    };
    const Nanos before = processor_time();
    Result<HostNetwork> host = HostNetwork::read();
    pace.least_age = kAgeOverCost * (processor_time() - before);
    return host ? std::optional{*std::move(host)} : std::nullopt;
}

bool LocalNetwork::update(Nanos max_age) noexcept try {
    std::optional<HostNetwork> host = read_if_due(pace_, max_age);
    if (!host || *host == host_) return false;
    if (routes_of(binding_, *host) != routes_of(binding_, host_)) ++cards_.version;
    if (Result<Binding> binding = choose_binding(device_, *host, false); binding && follows_) {
        if (binding->admission) static_cast<void>(socket_.admit_only(*binding->admission));
        adopt(*std::move(binding));
    }
    host_ = *std::move(host);
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

DeviceAddress LocalNetwork::current_address() const noexcept try {
    // In a forked child, the mutex may be held by a thread that was not copied.
    if (!follows_ || getpid() != process_) return address_;
    const std::lock_guard lock{mutex_};
    if (const std::optional<HostNetwork> host = read_if_due(address_pace_, kAgeOfAddress)) {
        if (const Result<Binding> binding = choose_binding(device_, *host, false)) {
            if (binding->admission) static_cast<void>(socket_.admit_only(*binding->admission));
            address_ = address_of(*binding, socket_);
        }
    }
    return address_;
} catch (const std::bad_alloc&) {
    const std::lock_guard lock{mutex_};
    return address_;
}

const LocalAddress* LocalNetwork::find(CardId card) const noexcept {
    const auto found = std::ranges::find(cards_.all, card, &Card::id);
    if (found == cards_.all.end()) return nullptr;
    return &*std::ranges::find(binding_.cards, ip_of(*found), &LocalAddress::ip);
}

// A host that has no address yet may get one of either version.
bool LocalNetwork::speaks(const IpAddress& ip) const noexcept {
    const auto is_alike = [&](const LocalAddress& local) {
        return is_ipv4(local.ip) == is_ipv4(ip);
    };
    return socket_.speaks(ip) &&
           (std::ranges::any_of(binding_.cards, is_alike) || (follows_ && is_loopback(ip)) ||
            (binding_.names == 0 && (cards_.all.empty() || host_.has_address(ip))));
}

bool LocalNetwork::is_this_host(const DeviceAddress& peer) const noexcept {
    return std::ranges::all_of(host_addresses_of(peer),
                               [&](const IpAddress& ip) { return host_.has_address(ip); });
}

const char* LocalNetwork::obstacle(const DeviceAddress& peer) const noexcept {
    if (peer.link != LinkKind::kUdp) {
        return "the datapaths differ; set the same datapath (UCTUD_DATAPATH) on both sides";
    }
    const AddressList addresses = host_addresses_of(peer);
    if (peer.port == 0 || peer.port > 0xffff || !std::ranges::all_of(addresses, is_unicast)) {
        return "no interface can have that address; pass the peer's address on unchanged";
    }
    if (std::ranges::none_of(addresses, [&](const IpAddress& ip) { return speaks(ip); })) {
        return "the IP versions differ; set device (UCTUD_DEVICE) to the same kind of address "
               "on both sides, or leave it empty on a host that has both";
    }
    if (!follows_ && is_loopback(binding_.local.ip) && !is_this_host(peer)) {
        return "a loopback address reaches only this host; set device (UCTUD_DEVICE) to a "
               "network interface";
    }
    return nullptr;
}

// Loopback outlasts every other address.
IpAddress LocalNetwork::choose_among(const DeviceAddress& peer) const noexcept {
    const AddressList addresses = host_addresses_of(peer);
    if ((peer.flags & DeviceAddress::kEveryAddress) != 0 && socket_.has_ipv4 &&
        is_this_host(peer)) {
        const std::uint32_t loopback = htonl(INADDR_LOOPBACK);
        return from_ipv4(&loopback);
    }
    return *std::ranges::find_if(addresses, [&](const IpAddress& ip) { return speaks(ip); });
}

// An address that this host has too, as every Docker host has 172.17.0.1, leads only here.
std::optional<std::uint8_t> LocalNetwork::distance(CardId card,
                                                   const IpAddress& to) const noexcept {
    if (!is_unicast(to) || !speaks(to) || host_.has_address(to)) return {};
    if (card == kAnyCard) return kUnknownDistance;
    const LocalAddress* const local = find(card);
    if (local == nullptr || is_ipv4(local->ip) != is_ipv4(to)) return {};
    const KernelRoute* const own = host_.route_to(to, local->interface);
    if (own == nullptr || own->destination.bits < host_.route_to(to)->destination.bits) return {};
    const KernelRoute* const first_hop =
        own->is_on_link() ? own : host_.route_to(own->gateway, local->interface);
    const int foreign = first_hop != nullptr && first_hop->destination.contains(local->ip) ? 0 : 1;
    return foreign + (own->destination.is_default() ? 4 : own->is_on_link() ? 0 : 2);
}

// Where the card has as specific a route as the one that would be taken, as with two cards on one
// subnet, it wins.
std::optional<Departure> LocalNetwork::departure(CardId card, const IpAddress& to) const noexcept {
    const LocalAddress* local = find(card);
    if (card != kAnyCard && local == nullptr) return {};
    const auto is_alike = [&](const LocalAddress& each) { return is_ipv4(each.ip) == is_ipv4(to); };
    if (const auto named = std::ranges::find_if(binding_.cards, is_alike);
        local == nullptr && binding_.names > 0 && named != binding_.cards.end()) {
        local = &*named;
    }
    if (local == nullptr || !is_alike(*local) || host_.has_address(to)) return Departure{};
    const KernelRoute* const own = host_.route_to(to, local->interface);
    const KernelRoute* const usual = host_.route_to(to);
    if (own != nullptr && own->interface != usual->interface &&
        own->destination.bits == usual->destination.bits) {
        return Departure{local->ip, local->interface_index};
    }
    const auto is_rival = [&](const LocalAddress& each) {
        return each.interface == local->interface && each.ip != local->ip && is_alike(each) &&
               !is_link_local(each.ip);
    };
    const bool is_kernels_choice = !follows_ || (own != nullptr && own == usual &&
                                                 std::ranges::none_of(host_.addresses(), is_rival));
    return is_kernels_choice ? Departure{} : Departure{local->ip};
}

}  // namespace uct_ud::udp
