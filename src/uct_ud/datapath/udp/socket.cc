#include "uct_ud/datapath/udp/socket.h"

#include <netinet/udp.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <limits>
#include <string>

#include "uct_ud/datapath/host/system_error.h"

namespace uct_ud::udp {
namespace {

static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));

bool set_option(int fd, int level, int name, int value) noexcept {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

std::uint64_t buffer_size(int fd, int name) noexcept {
    int size = 0;
    socklen_t length = sizeof size;
    getsockopt(fd, SOL_SOCKET, name, &size, &length);
    return static_cast<std::uint64_t>(size);
}

/// The kernel charges a datagram for its whole allocation and its bookkeeping, and may put off
/// giving back a quarter of the buffer.
std::uint64_t charge_per_datagram(std::uint32_t mtu) noexcept {
    constexpr std::uint64_t kOverhead = 512;
    return (std::bit_ceil(mtu + kOverhead) + kOverhead) * 4 / 3;
}

/// Returns the size that the buffer really has. The kernel doubles what is asked for, which
/// leaves room for control packets, and caps it unless we are allowed to force it.
std::uint64_t grow_buffer(int fd, int name, int forcing_name, std::uint64_t bytes) noexcept {
    const int asked =
        static_cast<int>(std::min<std::uint64_t>(bytes, std::numeric_limits<int>::max() / 2));
    if (2 * bytes > buffer_size(fd, name) && !set_option(fd, SOL_SOCKET, forcing_name, asked)) {
        set_option(fd, SOL_SOCKET, name, asked);
    }
    return buffer_size(fd, name);
}

bool set_ip_options(const Socket& socket, int traffic_class) noexcept {
    const int fd = socket.fd.get();
    if (socket.ipv4) {
        set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
        return traffic_class == 0 || set_option(fd, IPPROTO_IP, IP_TOS, traffic_class);
    }
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    return traffic_class == 0 || set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
}

}  // namespace

SocketAddress::SocketAddress(const IpAddress& ip, std::uint32_t scope) noexcept {
    if (is_ipv4(ip)) {
        sockaddr_in v4{.sin_family = AF_INET};
        std::memcpy(&v4.sin_addr, &ip[kIpv4Offset], sizeof v4.sin_addr);
        std::memcpy(&storage_, &v4, sizeof v4);
        return;
    }
    storage_.sin6_family = AF_INET6;
    std::memcpy(&storage_.sin6_addr, ip.data(), ip.size());
    if (is_link_local(ip)) storage_.sin6_scope_id = scope;
}

Result<Socket> Socket::open(const Binding& binding, const Config& config) {
    const LocalAddress& local = binding.local;
    const std::string bind_action = "bind to " + local.name() + ":" + std::to_string(binding.port);
    Socket opened{.ipv4 = is_ipv4(local.ip), .mtu = local.datagram_mtu(config.mtu)};
    opened.fd = FileDescriptor{
        socket(opened.ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!opened.fd) return system_error("open a UDP socket");
    const int fd = opened.fd.get();
    if (!set_ip_options(opened, static_cast<int>(config.traffic_class))) {
        return system_error("set traffic_class (UCTUD_TRAFFIC_CLASS)");
    }

    const std::uint64_t charge = charge_per_datagram(opened.mtu);
    grow_buffer(fd, SO_SNDBUF, SO_SNDBUFFORCE, charge * config.tx_queue_depth);
    const std::uint64_t granted =
        grow_buffer(fd, SO_RCVBUF, SO_RCVBUFFORCE, charge * config.rx_queue_depth);
    opened.rx_depth = static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(granted / charge, 1, config.rx_queue_depth));
    constexpr std::uint64_t kLeastCharge = 512;  // the kernel's own structures for one datagram
    opened.rx_capacity = static_cast<std::uint32_t>(granted / kLeastCharge + 1);
    opened.segments_sends = config.udp_offload && set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
    opened.merges_receives = config.udp_offload && set_option(fd, SOL_UDP, UDP_GRO, 1);

    SocketAddress address{local.ip, local.interface_index};
    address.set_port(binding.port);
    socklen_t length = address.size();
    if (bind(fd, address.get(), length) != 0 || getsockname(fd, address.get(), &length) != 0) {
        return system_error(bind_action.c_str());
    }
    opened.port = address.port();
    return opened;
}

void Socket::allow_fragments() const noexcept {
    if (ipv4) {
        set_option(fd.get(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT);
    } else {
        set_option(fd.get(), IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT);
    }
}

}  // namespace uct_ud::udp
