#include "uct_ud/datapath/udp/listing.h"

#include <algorithm>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/local_network.h"

namespace uct_ud {
namespace {

std::string describe_place(const LocalAddress& local, const HostNetwork& host) {
    std::string text = "on " + local.interface;
    if (!local.has_carrier) {
        text += ", which has no carrier";
    } else if (host.default_route(local.interface) != nullptr) {
        text += ", which has a default route";
    } else if (is_private_bridge(local)) {
        text += ", a network for this host's containers or virtual machines";
    }
    if (is_loopback(local.ip)) text += "; reaches only this host";
    if (is_link_local(local.ip)) text += "; reaches only that link";
    return text;
}

const char* describe_choice(const udp::Binding& binding, const HostNetwork& host) noexcept {
    if (binding.names > 0) return "; chosen for UDP because device (UCTUD_DEVICE) matches it";
    if (host.default_route(binding.local.interface) != nullptr) {
        return "; chosen for UDP because this host's routing prefers it";
    }
    return is_loopback(binding.local.ip)
               ? "; chosen for UDP because no other interface has a carrier"
               : "; chosen for UDP as the first, since there is no default route";
}

std::string describe_role(const LocalAddress& local, const udp::Binding& binding,
                          const HostNetwork& host, const Cards& cards) {
    const auto card =
        std::ranges::find(cards.all, local.ip, [](const Card& each) { return each.address.host; });
    std::string text;
    if (local.ip == binding.local.ip && local.interface == binding.local.interface) {
        text = describe_choice(binding, host);
    } else if (std::count(binding.addresses.begin() + 1, binding.addresses.end(), local.ip) > 0) {
        text = "; peers are told this address too";
    }
    const auto is_other_cable = [&](const Card& other) { return other.device != card->device; };
    if (card == cards.all.end() || std::ranges::none_of(cards.all, is_other_cable)) return text;
    if (card->tier / 2 == cards.all.front().tier / 2 && card->tier != cards.all.front().tier &&
        udp::is_narrow(local, binding, card->address.mtu)) {
        return text + "; a spare, as its MTU is smaller than that of the rails";
    }
    return text + describe_tier(card->tier, cards.all.front().tier);
}

// All of 127.0.0.0/8 is listed as one address.
bool is_among(const LocalAddress& local, const udp::Binding& binding) noexcept {
    return std::ranges::any_of(binding.cards, [&](const LocalAddress& card) {
        return card.interface == local.interface &&
               (card.ip == local.ip || (is_loopback(card.ip) && is_ipv4(card.ip) &&
                                        is_loopback(local.ip) && is_ipv4(local.ip)));
    });
}

}  // namespace

Result<std::vector<DeviceInfo>> list_udp_devices(const Config& config) {
    const auto host = HostNetwork::read();
    if (!host) return host.error();
    const auto binding = udp::choose_binding(config.device, *host);
    Cards cards;
    if (binding) {
        const auto mtu = static_cast<std::uint16_t>(udp::datagram_mtu(binding->local, config.mtu));
        cards = udp::rank_cards(*binding, config.rails, {.mtu = mtu});
    }
    std::vector<DeviceInfo> devices;
    std::ptrdiff_t usable = 0;
    for (const LocalAddress& local : host->addresses()) {
        const std::string obstacle = udp::obstacle_of(local);
        std::string note = describe_place(local, *host);
        if (binding) note += describe_role(local, *binding, *host, cards);
        devices.insert(obstacle.empty() ? devices.begin() + usable++ : devices.end(),
                       {.datapath = DatapathKind::kUdp,
                        .name = local.name(),
                        .usable = obstacle.empty(),
                        .link_layer = is_ipv4(local.ip) ? "IPv4" : "IPv6",
                        .address = format_ip(local.ip).data(),
                        .note = obstacle.empty() ? note : obstacle,
                        .mtu = udp::datagram_mtu(local, config.mtu),
                        .max_sge = kMaxPieces,
                        .bits_per_second = link_bits_per_second(local.interface),
                        .card = local.interface,
                        .chosen = binding && is_among(local, *binding)});
    }
    return devices;
}

}  // namespace uct_ud
