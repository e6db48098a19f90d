#include "uct_ud/datapath/udp/local_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>
#include <tuple>

#include "common/file_descriptor.h"
#include "uct_ud/datapath/device_address.h"
#include "uct_ud/datapath/host/system_error.h"

namespace uct_ud::udp {
namespace {

/// What Config::device asks for. A part that is empty fits anything.
struct Wanted {
    std::optional<IpAddress> ip;
    std::string interface;
    std::uint16_t port = 0;
};

std::optional<IpAddress> parse_ip(const std::string& text) noexcept {
    IpAddress ip = kIpv4Prefix;
    if (inet_pton(AF_INET, text.c_str(), &ip[kIpv4Offset]) == 1) return ip;
    if (inet_pton(AF_INET6, text.c_str(), ip.data()) == 1) return ip;
    return std::nullopt;
}

std::optional<Wanted> parse_device(std::string_view device) {
    Wanted wanted;
    const bool bracketed = device.starts_with('[');
    const bool bare_ipv6 = !bracketed && std::ranges::count(device, ':') > 1;
    const std::size_t colon =
        bare_ipv6 ? std::string_view::npos : device.find(':', bracketed ? device.find(']') : 0);
    std::string_view host = device.substr(0, colon);
    if (colon != std::string_view::npos) {
        const char* const end = device.data() + device.size();
        const auto [rest, error] = std::from_chars(device.data() + colon + 1, end, wanted.port);
        if (error != std::errc{} || rest != end) return std::nullopt;
    }
    if (bracketed) {
        if (!host.ends_with(']')) return std::nullopt;
        host = host.substr(1, host.size() - 2);
    }
    const std::size_t percent = host.find('%');
    wanted.ip = parse_ip(std::string{host.substr(0, percent)});
    if (!wanted.ip) {
        if (bracketed || bare_ipv6) return std::nullopt;
        wanted.interface = host;
    } else if (percent != std::string_view::npos) {
        wanted.interface = host.substr(percent + 1);
    }
    return wanted;
}

bool fits(const Wanted& wanted, const LocalAddress& local) noexcept {
    if (!wanted.interface.empty() && wanted.interface != local.interface) return false;
    if (!wanted.ip || *wanted.ip == local.ip) return true;
    // All of 127.0.0.0/8 is local, though only one address of it is listed.
    const auto in_loopback_net = [](const IpAddress& ip) { return is_ipv4(ip) && is_loopback(ip); };
    return in_loopback_net(*wanted.ip) && in_loopback_net(local.ip);
}

std::string list_names(std::span<const LocalAddress> addresses) {
    constexpr std::size_t kLongest = 200;
    std::string names;
    for (const LocalAddress& local : addresses) {
        if (names.size() > kLongest) return names + " and more";
        names.append(names.empty() ? "" : ", ").append(local.interface + " = " + local.name());
    }
    return names.empty() ? "none, so try `ip link set lo up`" : names;
}

std::optional<IpAddress> ip_of(const sockaddr* address) noexcept {
    if (address == nullptr) return std::nullopt;
    IpAddress ip = kIpv4Prefix;
    if (address->sa_family == AF_INET) {
        std::memcpy(&ip[kIpv4Offset], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
    } else if (address->sa_family == AF_INET6) {
        std::memcpy(ip.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
    } else {
        return std::nullopt;
    }
    return ip;
}

}  // namespace

std::string LocalAddress::name() const {
    std::string text = format_ip(ip).data();
    if (is_ipv4(ip)) return text;
    if (is_link_local(ip)) text.append("%").append(interface);
    return std::string{"["}.append(text).append("]");
}

std::uint32_t LocalAddress::datagram_mtu(std::uint32_t limit) const noexcept {
    const std::uint32_t headers = is_ipv4(ip) ? 28 : 48;
    // Full datagrams that the kernel has merged then lie aligned, and need not be moved.
    const std::uint32_t room = (std::max(interface_mtu, headers) - headers) & ~7U;
    return std::min(room, limit == 0 ? kMaxMtu : limit);
}

std::string LocalAddress::obstacle() const {
    if (!up) return interface + " is down: try `ip link set " + interface + " up`";
    if (datagram_mtu(0) >= kMinMtu) return {};
    return "the MTU of " + interface + " leaves under 256 bytes for a datagram: raise it";
}

void sort_by_preference(std::vector<LocalAddress>& addresses) {
    const auto rank = [](const LocalAddress& local) {
        return std::tuple{!local.obstacle().empty(), !local.has_carrier,    local.on_loopback,
                          is_link_local(local.ip),   local.interface_index, !is_ipv4(local.ip)};
    };
    // Stable, so that primary addresses stay first; Clang warns of libstdc++ 12's stable_sort().
    for (auto next = addresses.begin(); next != addresses.end(); ++next) {
        const auto place = std::ranges::upper_bound(addresses.begin(), next, rank(*next), {}, rank);
        std::rotate(place, next, next + 1);
    }
}

Result<std::vector<LocalAddress>> list_local_addresses() {
    const FileDescriptor probe{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    ifaddrs* first = nullptr;
    if (!probe || getifaddrs(&first) != 0) return system_error("list the network interfaces");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, freeifaddrs};

    std::vector<LocalAddress> addresses;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        const std::optional<IpAddress> ip = ip_of(entry->ifa_addr);
        if (!ip) continue;
        const std::string_view label = entry->ifa_name;  // "eth0:1" is a second address of eth0
        LocalAddress local{.ip = *ip,
                           .interface = std::string{label.substr(0, label.find(':'))},
                           .up = (entry->ifa_flags & IFF_UP) != 0,
                           .has_carrier = (entry->ifa_flags & IFF_RUNNING) != 0,
                           .on_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0};
        ifreq request{};
        local.interface.copy(request.ifr_name, IFNAMSIZ - 1);
        if (ioctl(probe.get(), SIOCGIFMTU, &request) != 0) continue;  // it has just been removed
        local.interface_mtu = static_cast<std::uint32_t>(request.ifr_mtu);
        if (ioctl(probe.get(), SIOCGIFINDEX, &request) != 0) continue;
        local.interface_index = static_cast<std::uint32_t>(request.ifr_ifindex);
        addresses.push_back(std::move(local));
    }
    sort_by_preference(addresses);
    return addresses;
}

Result<Binding> choose_binding(std::string_view device, std::span<const LocalAddress> addresses) {
    const std::string shown{device.substr(0, 64)};
    const std::optional<Wanted> wanted = parse_device(device);
    if (!wanted) {
        return Error{Status::kInvalidArgument,
                     "device (UCTUD_DEVICE) cannot be \"%s\": for UDP use a form such as eth0, "
                     "192.0.2.1 or [::1], with an optional :PORT up to 65535",
                     shown.c_str()};
    }
    const auto found = std::ranges::find_if(
        addresses, [&](const LocalAddress& local) { return fits(*wanted, local); });
    if (found == addresses.end()) {
        return Error{Status::kNoDevice,
                     "no device \"%s\": set device (UCTUD_DEVICE) to one that ud_info lists. "
                     "Network interfaces with an address here: %s",
                     shown.c_str(), list_names(addresses).c_str()};
    }
    if (const std::string obstacle = found->obstacle(); !obstacle.empty()) {
        return Error{Status::kNoDevice, "cannot use %s, because %s", found->name().c_str(),
                     obstacle.c_str()};
    }
    Binding binding{.local = *found, .port = wanted->port};
    binding.local.ip = wanted->ip.value_or(found->ip);
    return binding;
}

}  // namespace uct_ud::udp
