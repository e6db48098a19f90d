#include "uct_ud/datapath/host/network.h"

#include <linux/ethtool.h>
#include <linux/if_addr.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <bit>
#include <charconv>
#include <cstdio>

#include "common/file_descriptor.h"
#include "uct_ud/datapath/host/system_error.h"
#include "uct_ud/datapath/host/text_file.h"

namespace uct_ud {
namespace {

using InterfaceName = std::array<char, IFNAMSIZ>;
using HexAddress = std::array<char, 33>;

FileDescriptor open_probe(int family) noexcept {
    return FileDescriptor{socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
}

IpAddress from_hex(const HexAddress& hex) noexcept {
    IpAddress ip{};
    for (std::size_t i = 0; i < ip.size(); ++i) {
        std::from_chars(&hex[2 * i], &hex[2 * i + 2], ip[i], 16);
    }
    return ip;
}

ifreq request_for(const std::string& interface) noexcept {
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    return request;
}

/// False if the interface has just been removed.
bool read_interface(int probe, LocalAddress& local) noexcept {
    ifreq request = request_for(local.interface);
    if (ioctl(probe, SIOCGIFFLAGS, &request) != 0) return false;
    local.up = (request.ifr_flags & IFF_UP) != 0;
    local.has_carrier = (request.ifr_flags & IFF_RUNNING) != 0;
    local.on_loopback = (request.ifr_flags & IFF_LOOPBACK) != 0;
    local.on_tunnel = (request.ifr_flags & IFF_POINTOPOINT) != 0;
    if (ioctl(probe, SIOCGIFMTU, &request) != 0) return false;
    local.interface_mtu = static_cast<std::uint32_t>(request.ifr_mtu);
    if (ioctl(probe, SIOCGIFINDEX, &request) != 0) return false;
    local.interface_index = static_cast<std::uint32_t>(request.ifr_ifindex);
    return true;
}

bool add_ipv4_addresses(int probe, std::vector<LocalAddress>& addresses) {
    ifconf list{};  // without a buffer, the call gives the size
    if (ioctl(probe, SIOCGIFCONF, &list) != 0) return false;
    std::vector<ifreq> entries(static_cast<std::size_t>(list.ifc_len) / sizeof(ifreq) + 1);
    list.ifc_len = static_cast<int>(entries.size() * sizeof(ifreq));
    list.ifc_req = entries.data();
    if (ioctl(probe, SIOCGIFCONF, &list) != 0) return false;
    entries.resize(static_cast<std::size_t>(list.ifc_len) / sizeof(ifreq));
    for (const ifreq& entry : entries) {
        const std::string_view label = entry.ifr_name;  // "eth0:1" is a second address of eth0
        const in_addr ip = std::bit_cast<sockaddr_in>(entry.ifr_addr).sin_addr;
        addresses.push_back(
            {.ip = from_ipv4(&ip), .interface = std::string{label.substr(0, label.find(':'))}});
    }
    return true;
}

void add_ipv6_addresses(std::vector<LocalAddress>& addresses) {
    if (!open_probe(AF_INET6)) return;  // this process may not use IPv6
    for_each_line("/proc/thread-self/net/if_inet6", [&](const char* line) {
        constexpr unsigned kTransient = IFA_F_TEMPORARY | IFA_F_DEPRECATED | IFA_F_DADFAILED;
        HexAddress hex{};
        InterfaceName interface{};
        unsigned flags = 0;
        if (std::sscanf(line, "%32s %*x %*x %*x %x %15s", hex.data(), &flags, interface.data()) ==
            3) {
            addresses.push_back({.ip = from_hex(hex),
                                 .interface = interface.data(),
                                 .transient = (flags & kTransient) != 0});
        }
    });
}

}  // namespace

std::string LocalAddress::name() const {
    std::string text = format_ip(ip).data();
    if (is_ipv4(ip)) return text;
    if (is_link_local(ip)) text.append("%").append(interface);
    return std::string{"["}.append(text).append("]");
}

Result<std::vector<LocalAddress>> list_local_addresses() {
    const FileDescriptor probe = open_probe(AF_INET);
    std::vector<LocalAddress> found;
    if (!probe || !add_ipv4_addresses(probe.get(), found)) {
        return system_error("list the network interfaces");
    }
    add_ipv6_addresses(found);
    std::vector<LocalAddress> addresses;
    for (LocalAddress& local : found) {
        if (read_interface(probe.get(), local)) addresses.push_back(std::move(local));
    }
    return addresses;
}

std::vector<KernelRoute> list_kernel_routes() {
    std::vector<KernelRoute> routes;
    InterfaceName interface{};
    unsigned flags = 0;
    unsigned metric = 0;
    const auto add = [&](const Subnet& destination, const IpAddress& gateway) {
        if ((flags & RTF_REJECT) != 0) return;
        routes.push_back({.destination = destination,
                          .gateway = (flags & RTF_GATEWAY) != 0 ? gateway : IpAddress{},
                          .interface = interface.data(),
                          .metric = metric});
    };
    for_each_line("/proc/thread-self/net/route", [&](const char* line) {
        unsigned base = 0;  // the bytes of these three are in network order
        unsigned gateway = 0;
        unsigned mask = 0;
        if (std::sscanf(line, "%15s %x %x %x %*u %*u %u %x", interface.data(), &base, &gateway,
                        &flags, &metric, &mask) == 6) {
            add({from_ipv4(&base), 96 + static_cast<unsigned>(std::popcount(mask))},
                from_ipv4(&gateway));
        }
    });
    for_each_line("/proc/thread-self/net/ipv6_route", [&](const char* line) {
        HexAddress base{};
        HexAddress gateway{};
        unsigned bits = 0;
        if (std::sscanf(line, "%32s %x %*s %*x %32s %x %*x %*x %x %15s", base.data(), &bits,
                        gateway.data(), &metric, &flags, interface.data()) == 6) {
            add({from_hex(base), bits}, from_hex(gateway));
        }
    });
    return routes;
}

std::uint64_t namespace_of([[maybe_unused]] int fd) noexcept {
    std::uint64_t cookie = 0;
#ifdef SO_NETNS_COOKIE
    const FileDescriptor probe = fd < 0 ? open_probe(AF_INET) : FileDescriptor{};
    socklen_t size = sizeof cookie;
    getsockopt(fd < 0 ? probe.get() : fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
#endif
    return cookie;
}

std::uint64_t link_bits_per_second(const std::string& interface) noexcept {
    ethtool_cmd settings{.cmd = ETHTOOL_GSET};
    ifreq request = request_for(interface);
    request.ifr_data = reinterpret_cast<char*>(&settings);
    if (ioctl(open_probe(AF_INET).get(), SIOCETHTOOL, &request) != 0) return 0;
    const std::uint32_t megabits = ethtool_cmd_speed(&settings);
    return megabits == static_cast<std::uint32_t>(SPEED_UNKNOWN) ? 0 : megabits * 1'000'000ULL;
}

}  // namespace uct_ud
