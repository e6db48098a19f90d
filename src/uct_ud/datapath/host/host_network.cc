#include "uct_ud/datapath/host/host_network.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace uct_ud {
namespace {

/// Lower is better.
auto preference(const LocalAddress& local, const HostNetwork& host) noexcept {
    const KernelRoute* const uplink = host.default_route(local.interface);
    const KernelRoute* const to_gateway =
        uplink != nullptr ? host.route_to(uplink->gateway, local.interface) : nullptr;
    return std::tuple{!local.up,
                      !local.has_carrier,
                      local.on_loopback,
                      is_link_local(local.ip),
                      uplink == nullptr,
                      uplink != nullptr && !is_ipv4(uplink->destination.base),
                      uplink != nullptr ? uplink->metric : 0,
                      is_private_bridge(local),
                      local.interface_index,
                      !is_ipv4(local.ip),
                      local.transient,
                      to_gateway == nullptr || !to_gateway->destination.contains(local.ip)};
}

}  // namespace

bool is_private_bridge(const LocalAddress& local) noexcept {
    constexpr std::array kPrefixes{"docker", "podman", "cni",       "flannel", "virbr",
                                   "lxcbr",  "lxdbr",  "kube-ipvs", "cilium",  "vxlan.calico"};
    // Docker names a network br- and 12 hex digits, unlike a host's own br-storage.
    const std::string& name = local.interface;
    const bool is_dockers = name.size() == 15 && name.starts_with("br-") &&
                            name.find_first_not_of("0123456789abcdef", 3) == std::string::npos;
    return is_dockers || std::ranges::any_of(kPrefixes, [&](const char* prefix) {
               return name.starts_with(prefix);
           });
}

Result<HostNetwork> HostNetwork::read() {
    auto addresses = list_local_addresses();
    if (!addresses) return addresses.error();
    return HostNetwork{*std::move(addresses), list_kernel_routes()};
}

HostNetwork::HostNetwork(std::vector<LocalAddress> addresses, std::vector<KernelRoute> routes)
    : routes_{std::move(routes)} {
    std::vector<std::pair<decltype(preference({}, *this)), std::size_t>> order;
    for (const LocalAddress& local : addresses) {
        order.emplace_back(preference(local, *this), order.size());
    }
    std::ranges::sort(order);
    for (const auto& [rank, index] : order) addresses_.push_back(std::move(addresses[index]));
}

bool HostNetwork::has_address(const IpAddress& ip) const noexcept {
    return is_loopback(ip) || std::ranges::count(addresses_, ip, &LocalAddress::ip) > 0;
}

const KernelRoute* HostNetwork::route_to(const IpAddress& ip,
                                         std::string_view interface) const noexcept {
    const KernelRoute* best = nullptr;
    for (const KernelRoute& route : routes_) {
        if (!route.destination.contains(ip)) continue;
        if (!interface.empty() && route.interface != interface) continue;
        if (best == nullptr || std::pair{route.destination.bits, best->metric} >
                                   std::pair{best->destination.bits, route.metric}) {
            best = &route;
        }
    }
    return best;
}

const KernelRoute* HostNetwork::default_route(std::string_view interface) const noexcept {
    // The kernel lists routes to one destination by their metric.
    const auto found = std::ranges::find_if(routes_, [&](const KernelRoute& route) {
        return route.destination.is_default() && route.interface == interface;
    });
    return found != routes_.end() ? &*found : nullptr;
}

}  // namespace uct_ud
