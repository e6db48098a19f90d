#include "uct_ud/datapath/udp/socket.h"

#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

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

/// Without the ECN bits: a router would mark datagrams instead of dropping them, and we read no
/// marks.
int tos_byte(std::uint32_t traffic_class) noexcept {
    return traffic_class == kAutoTrafficClass ? 0 : static_cast<int>(traffic_class & ~3U);
}

/// An IPv6 socket takes IPv4's options too, for the peers that have that version. The protocol
/// probes for the path's MTU, so the kernel's idea of it is ignored.
FileDescriptor open_unbound(const Socket& like) noexcept {
    FileDescriptor opened{socket(like.family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!opened) return opened;
    const int fd = opened.get();
    set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
    set_option(fd, IPPROTO_IP, IP_TOS, like.traffic_class);
    if (like.family == AF_INET6) {
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, like.has_ipv4 ? 0 : 1);
        set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
        set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
        set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
        set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, like.traffic_class);
    }
    return opened;
}

/// Every process leaves the same ports alone, so that together they cannot take a host's last.
FileDescriptor open_on_spare_port(const Socket& like) noexcept {
    constexpr int kDraws = 8;
    for (int draw = 0; draw < kDraws; ++draw) {
        FileDescriptor opened = open_unbound(like);
        SocketAddress address = like.bound;
        address.set_port(0);
        socklen_t length = address.size();
        if (!opened || bind(opened.get(), address.get(), length) != 0 ||
            getsockname(opened.get(), address.get(), &length) != 0) {
            break;
        }
        if (address.port() % 3 != 0) return opened;
    }
    return {};
}

Error bind_to_free_port(Socket& socket, const Binding& binding) {
    const LocalAddress& local = binding.local;
    const IpAddress wildcard{};
    socket.bound = {socket.family, binding.is_wildcard ? wildcard : local.ip,
                    local.interface_index};
    std::string action = binding.is_wildcard ? "bind to port " : "bind to " + local.name() + ":";
    action.append(std::to_string(binding.first_port));
    if (binding.last_port != binding.first_port)
        action.append("-").append(std::to_string(binding.last_port));
    if (binding.is_wildcard) action.append(" on every address");
    socklen_t length = socket.bound.size();
    for (std::uint32_t port = binding.first_port; port <= binding.last_port; ++port) {
        socket.bound.set_port(port);
        if (bind(socket.fd.get(), socket.bound.get(), length) == 0 &&
            getsockname(socket.fd.get(), socket.bound.get(), &length) == 0) {
            return {};
        }
        if (errno != EADDRINUSE && errno != EACCES) break;
    }
    return system_error(action.c_str());
}

constexpr std::uint32_t kWholePacket = ~0U;

/// For what is sent to `subnet`. Each comparison that fails skips the rest of this code.
void add_verdict(std::vector<sock_filter>& code, const Subnet& subnet, std::uint32_t verdict) {
    constexpr auto kIpHeader = static_cast<std::uint32_t>(SKF_NET_OFF);
    const bool v4 = is_ipv4(subnet.base);
    const std::size_t start = code.size();
    code.insert(code.end(), {{.code = BPF_LD | BPF_B | BPF_ABS, .k = kIpHeader},
                             {.code = BPF_ALU | BPF_RSH | BPF_K, .k = 4},
                             {.code = BPF_JMP | BPF_JEQ | BPF_K, .k = v4 ? 4U : 6U}});
    for (std::uint32_t at = v4 ? kIpv4Offset : 0; 8 * at < subnet.bits; at += 4) {
        std::uint32_t word = 0;
        std::memcpy(&word, &subnet.base[at], sizeof word);
        const std::uint32_t mask = ~0U << (32 - std::min(32U, subnet.bits - 8 * at));
        code.insert(code.end(),
                    {{.code = BPF_LD | BPF_W | BPF_ABS, .k = kIpHeader + at + (v4 ? 4 : 24)},
                     {.code = BPF_ALU | BPF_AND | BPF_K, .k = mask},
                     {.code = BPF_JMP | BPF_JEQ | BPF_K, .k = ntohl(word) & mask}});
    }
    for (std::size_t jump = start + 2; jump < code.size(); jump += 3)
        code[jump].jf = static_cast<std::uint8_t>(code.size() - jump);
    code.push_back({.code = BPF_RET | BPF_K, .k = verdict});
}

}  // namespace

SocketAddress::SocketAddress(int family, const IpAddress& ip, std::uint32_t scope) noexcept {
    if (family == AF_INET) {
        sockaddr_in v4{.sin_family = AF_INET};
        std::memcpy(&v4.sin_addr, &ip[kIpv4Offset], sizeof v4.sin_addr);
        std::memcpy(&storage_, &v4, sizeof v4);
        return;
    }
    storage_.sin6_family = AF_INET6;
    std::memcpy(&storage_.sin6_addr, ip.data(), ip.size());
    if (is_link_local(ip)) storage_.sin6_scope_id = scope;
}

IpAddress SocketAddress::ip() const noexcept {
    if (storage_.sin6_family == AF_INET6) return std::bit_cast<IpAddress>(storage_.sin6_addr);
    return from_ipv4(reinterpret_cast<const std::byte*>(&storage_) +
                     offsetof(sockaddr_in, sin_addr));
}

std::uint64_t send_buffer_of(int fd) noexcept { return buffer_size(fd, SO_SNDBUF); }

std::uint64_t queued_bytes(int fd) noexcept {
    int queued = 0;
    ioctl(fd, SIOCOUTQ, &queued);
    return static_cast<std::uint64_t>(queued);
}

Result<Socket> Socket::open(const Binding& binding, const Config& config) {
    const bool has_ipv4 = binding.is_wildcard || is_ipv4(binding.local.ip);
    Socket opened{.family = binding.is_wildcard || !has_ipv4 ? AF_INET6 : AF_INET,
                  .has_ipv4 = has_ipv4,
                  .traffic_class = tos_byte(config.traffic_class),
                  .mtu = datagram_mtu(binding.local, config.mtu)};
    opened.fd = open_unbound(opened);
    if (!opened.fd && binding.is_wildcard) {  // this process may not use IPv6
        opened.family = AF_INET;
        opened.fd = open_unbound(opened);
    }
    if (!opened.fd) return system_error("open a UDP socket");
    if (binding.admission && !opened.admit_only(*binding.admission)) {
        return system_error("restrict a socket to the named device");
    }
    const int fd = opened.fd.get();

    const std::uint64_t charge = charge_per_datagram(opened.mtu);
    opened.send_buffer = grow_buffer(fd, SO_SNDBUF, SO_SNDBUFFORCE, charge * config.tx_queue_depth);
    const std::uint64_t granted =
        grow_buffer(fd, SO_RCVBUF, SO_RCVBUFFORCE, charge * config.rx_queue_depth);
    opened.rx_depth = static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(granted / charge, 1, config.rx_queue_depth));
    constexpr std::uint64_t kLeastCharge = 512;  // the kernel's own structures for one datagram
    opened.rx_capacity = static_cast<std::uint32_t>(granted / kLeastCharge + 1);
    opened.segments_sends = config.udp_offload && set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
    opened.merges_receives = config.udp_offload && set_option(fd, SOL_UDP, UDP_GRO, 1);

    if (const Error error = bind_to_free_port(opened, binding)) return error;
    return opened;
}

bool Socket::admit_only(const Admission& admission) const {
    constexpr auto kArrival = static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_IFINDEX);
    std::vector<sock_filter> code;
    for (const Subnet& subnet : admission.subnets) add_verdict(code, subnet, kWholePacket);
    for (const IpAddress& ip : admission.refused) add_verdict(code, {ip, 128}, 0);
    for (const std::uint32_t index : admission.interfaces) {
        code.insert(code.end(), {{.code = BPF_LD | BPF_W | BPF_ABS, .k = kArrival},
                                 {.code = BPF_JMP | BPF_JEQ | BPF_K, .jf = 1, .k = index},
                                 {.code = BPF_RET | BPF_K, .k = kWholePacket}});
    }
    code.push_back({.code = BPF_RET | BPF_K, .k = 0});
    const sock_fprog program{.len = static_cast<std::uint16_t>(code.size()), .filter = code.data()};
    return setsockopt(fd.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

FileDescriptor Socket::open_twin() const noexcept {
    // Of the sockets that share a port, this program picks the first for every arrival.
    sock_filter first{.code = BPF_RET | BPF_K, .k = 0};
    const sock_fprog program{.len = 1, .filter = &first};
    FileDescriptor twin = open_unbound(*this);
    SocketAddress address = bound;
    if (!twin || !set_option(fd.get(), SOL_SOCKET, SO_REUSEPORT, 1) ||
        !set_option(twin.get(), SOL_SOCKET, SO_REUSEPORT, 1) ||
        bind(twin.get(), address.get(), address.size()) != 0 ||
        setsockopt(fd.get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) != 0) {
        return {};
    }
    return twin;
}

FileDescriptor Socket::open_sender() const noexcept {
    FileDescriptor sender = open_on_spare_port(*this);
    if (!sender) return sender;
    // Where filters are forbidden, the least buffer bounds what strangers can leave unread.
    sock_filter drop{.code = BPF_RET | BPF_K, .k = 0};
    const sock_fprog program{.len = 1, .filter = &drop};
    setsockopt(sender.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
    set_option(sender.get(), SOL_SOCKET, SO_RCVBUF, 0);
    grow_buffer(sender.get(), SO_SNDBUF, SO_SNDBUFFORCE, send_buffer / 2);
    return sender;
}

}  // namespace uct_ud::udp
