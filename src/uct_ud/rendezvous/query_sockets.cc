#include "uct_ud/rendezvous/query_socket.h"

#include <linux/errqueue.h>

#include <cerrno>

#include "uct_ud/datapath/host/system_error.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud {

Result<QuerySocket> QuerySocket::open() noexcept {
    QuerySocket opened;
    for (const int family : {AF_INET6, AF_INET}) {
        opened.family_ = family;
        opened.fd_ = FileDescriptor{socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
        if (opened.fd_) break;
    }
    const auto set = [&opened](int level, int name, int value) {
        return setsockopt(opened.fd_.get(), level, name, &value, sizeof value) == 0;
    };
    if (opened.fd_ && set(IPPROTO_IP, IP_RECVERR, 1) &&
        (opened.family_ == AF_INET ||
         (set(IPPROTO_IPV6, IPV6_V6ONLY, 0) && set(IPPROTO_IPV6, IPV6_RECVERR, 1)))) {
        return opened;
    }
    return system_error("open a socket to ask the listener");
}

int QuerySocket::ask(const ScopedIp& host, std::uint16_t port, std::uint64_t token) noexcept {
    if (family_ == AF_INET && !is_ipv4(host.ip)) return EAFNOSUPPORT;
    udp::SocketAddress to{family_, host.ip, host.scope};
    to.set_port(port);
    const wire::ListenerPacket query = wire::write_query(token);
    // A call may fail with the refusal of another query, which it then clears.
    for (int tries = 0; tries < 3; ++tries) {
        if (sendto(fd_.get(), query.data(), query.size(), 0, to.get(), to.size()) >= 0) return 0;
    }
    const bool lost = errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM || errno == EPERM ||
                      errno == ECONNREFUSED;
    return lost ? 0 : errno;
}

std::optional<QuerySocket::News> QuerySocket::receive() noexcept {
    News news{};
    udp::SocketAddress host;
    alignas(cmsghdr) std::array<std::byte, 128> details{};
    iovec bytes{news.packet.data(), news.packet.size()};
    msghdr message{host.get(), sizeof(sockaddr_in6), &bytes, 1, details.data(), details.size()};
    // An ICMP error quotes the query.
    if (recvmsg(fd_.get(), &message, MSG_ERRQUEUE) >= 0) {
        sock_extended_err error{};
        if (cmsghdr* first = CMSG_FIRSTHDR(&message)) {
            std::memcpy(&error, CMSG_DATA(first), sizeof error);
        }
        news.refusal = static_cast<int>(error.ee_errno);
        news.host = host.ip();
        if (news.refusal != 0) {
            news.token = wire::read_token(news.packet, wire::Type::kQuery).value_or(0);
        }
        return news;
    }
    const ssize_t size = recvmsg(fd_.get(), &message, MSG_TRUNC);
    if (size < 0 && errno == EAGAIN) return {};
    if (size == std::ssize(news.packet)) {
        news.host = host.ip();
        news.token = wire::read_token(news.packet, wire::Type::kReferral).value_or(0);
    }
    return news;
}

}  // namespace uct_ud
