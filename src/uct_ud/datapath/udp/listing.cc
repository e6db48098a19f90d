#include "uct_ud/datapath/udp/listing.h"

#include <algorithm>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/udp/binding.h"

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

const char* describe_role(const LocalAddress& local, const udp::Binding& binding,
                          const HostNetwork& host) noexcept {
    if (local.ip != binding.local.ip || local.interface != binding.local.interface) {
        const bool told =
            std::count(binding.addresses.begin() + 1, binding.addresses.end(), local.ip) > 0;
        return told ? "; peers are told this address too" : "";
    }
    if (binding.named) return "; chosen for UDP because device (UCTUD_DEVICE) matches it";
    if (host.default_route(local.interface) != nullptr) {
        return "; chosen for UDP because this host's routing prefers it";
    }
    return is_loopback(local.ip) ? "; chosen for UDP because no other interface has a carrier"
                                 : "; chosen for UDP as the first, since there is no default route";
}

}  // namespace

Result<std::vector<DeviceInfo>> list_udp_devices(const Config& config) {
    const auto host = HostNetwork::read();
    if (!host) return host.error();
    const auto binding = udp::choose_binding(config.device, *host);
    std::vector<DeviceInfo> devices;
    std::ptrdiff_t usable = 0;
    for (const LocalAddress& local : host->addresses()) {
        const std::string obstacle = udp::obstacle_of(local);
        std::string note = describe_place(local, *host);
        if (binding) note += describe_role(local, *binding, *host);
        devices.insert(obstacle.empty() ? devices.begin() + usable++ : devices.end(),
                       {.datapath = DatapathKind::kUdp,
                        .name = local.name(),
                        .usable = obstacle.empty(),
                        .link_layer = is_ipv4(local.ip) ? "IPv4" : "IPv6",
                        .address = format_ip(local.ip).data(),
                        .note = obstacle.empty() ? note : obstacle,
                        .mtu = udp::datagram_mtu(local, config.mtu),
                        .max_sge = kMaxPieces,
                        .bits_per_second = link_bits_per_second(local.interface)});
    }
    return devices;
}

}  // namespace uct_ud
