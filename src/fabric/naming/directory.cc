#include "fabric/naming/directory.h"

#include <poll.h>
#include <sys/socket.h>

namespace uct_ud::fabric {
namespace {

int open_socket(OwnedFd& fd, const Location& location) noexcept {
    return fd.adopt(
        socket(location.get()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

bool receive_entry(int fd, DirectoryEntry& entry, sockaddr* from, socklen_t* size) noexcept {
    return recvfrom(fd, &entry, sizeof entry, MSG_TRUNC, from, size) == sizeof entry &&
           entry.magic == DirectoryEntry{}.magic;
}

}  // namespace

int Directory::open(const Location& location, const Address& address) noexcept {
    name_ = make_name(address);
    if (const int error = open_socket(socket_, location)) return error;
    if (bind(socket_.get(), location.get(), location.size()) == 0) return 0;
    const int error = -errno;
    socket_.close();
    return error;
}

Name Directory::location() const noexcept {
    sockaddr_in6 bound{};
    socklen_t size = sizeof bound;
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    return make_name(&bound, size);
}

void Directory::serve() const noexcept {
    DirectoryEntry entry;
    sockaddr_in6 storage{};
    socklen_t size = sizeof storage;
    auto* asker = reinterpret_cast<sockaddr*>(&storage);
    if (!receive_entry(socket_.get(), entry, asker, &size) || entry.name != Name{}) return;
    entry.name = name_;
    sendto(socket_.get(), &entry, sizeof entry, 0, asker, size);
}

int DirectoryClient::ask(const Location& location, const DirectoryEntry& query) noexcept {
    OwnedFd& fd = location.is_ipv4() ? ipv4_ : ipv6_;
    if (const int error = fd.is_open() ? 0 : open_socket(fd, location)) return error;
    const bool sent =
        sendto(fd.get(), &query, sizeof query, 0, location.get(), location.size()) > 0;
    return sent || errno != ENETUNREACH ? 0 : -errno;
}

std::optional<DirectoryEntry> DirectoryClient::answer(std::chrono::milliseconds wait) noexcept {
    std::array<pollfd, 2> sockets{{{ipv4_.get(), POLLIN, 0}, {ipv6_.get(), POLLIN, 0}}};
    poll(sockets.data(), sockets.size(), static_cast<int>(wait.count()));
    for (const pollfd& ready : sockets) {
        DirectoryEntry entry;
        if (ready.revents != 0 && receive_entry(ready.fd, entry, nullptr, nullptr)) return entry;
    }
    return {};
}

}  // namespace uct_ud::fabric
