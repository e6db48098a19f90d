#include "uct_ud/rendezvous/query_sockets.h"

#include <linux/errqueue.h>

#include <cerrno>

#include "uct_ud/datapath/host/system_error.h"
#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud {
namespace {

FileDescriptor open_asker(int family) noexcept {
    FileDescriptor opened{socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const auto set = [&opened](int level, int name, int value) {
        return setsockopt(opened.get(), level, name, &value, sizeof value) == 0;
    };
    const bool ready = opened && set(IPPROTO_IP, IP_RECVERR, 1) &&
                       (family == AF_INET ||
                        (set(IPPROTO_IPV6, IPV6_V6ONLY, 0) && set(IPPROTO_IPV6, IPV6_RECVERR, 1)));
    return ready ? std::move(opened) : FileDescriptor{};
}

std::optional<QuerySockets::News> read_news(int fd) noexcept {
    QuerySockets::News news{};
    udp::SocketAddress host;
    alignas(cmsghdr) std::array<std::byte, 128> details{};
    iovec bytes{news.packet.data(), news.packet.size()};
    msghdr message{host.get(), sizeof(sockaddr_in6), &bytes, 1, details.data(), details.size()};
    // An ICMP error quotes the query.
    if (recvmsg(fd, &message, MSG_ERRQUEUE) >= 0) {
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
    const ssize_t size = recvmsg(fd, &message, MSG_TRUNC);
    if (size < 0 && errno == EAGAIN) return {};
    if (size == std::ssize(news.packet)) {
        news.host = host.ip();
        news.token = wire::read_token(news.packet, wire::Type::kReferral).value_or(0);
    }
    return news;
}

}  // namespace

Error QuerySockets::open() noexcept {
    for (const int family : {AF_INET6, AF_INET}) {
        family_ = family;
        first_ = open_asker(family);
        if (first_) return {};
    }
    return system_error("open a socket to ask the listener");
}

int QuerySockets::socket_for(std::uint32_t attempt, Nanos now) noexcept {
    const std::uint32_t place = attempt % kPlaces;
    if (place == 0) return first_.get();
    Further& further = further_[place - 1];
    if (!further.socket || (now - further.opened_at >= lifetime_ && pins_[place] == 0)) {
        further.socket.reopen(first_.get(), [this] { return open_asker(family_); });
        further.opened_at = now;
    }
    return further.socket ? further.socket.get() : first_.get();
}

int QuerySockets::ask(const ScopedIp& host, std::uint16_t port, std::uint64_t token,
                      std::uint32_t attempt, Nanos now) noexcept {
    if (family_ == AF_INET && !is_ipv4(host.ip)) return EAFNOSUPPORT;
    udp::SocketAddress to{family_, host.ip, host.scope};
    to.set_port(port);
    const wire::ListenerPacket query = wire::write_query(token);
    const int fd = socket_for(attempt, now);
    // A call may fail with the refusal of another query, which it then clears.
    for (int tries = 0; tries < 3; ++tries) {
        if (sendto(fd, query.data(), query.size(), 0, to.get(), to.size()) >= 0) return 0;
    }
    const bool lost = errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM || errno == EPERM ||
                      errno == ECONNREFUSED;
    return lost ? 0 : errno;
}

std::optional<QuerySockets::News> QuerySockets::receive() noexcept {
    for (; reading_ < kPlaces; ++reading_) {
        const int fd = reading_ == 0 ? first_.get() : further_[reading_ - 1].socket.get();
        if (fd < 0) continue;
        if (auto news = read_news(fd)) {
            news->place = reading_;
            return news;
        }
    }
    reading_ = 0;
    return {};
}

}  // namespace uct_ud
