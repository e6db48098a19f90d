#include "fabric/naming/name.h"

#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace uct_ud::fabric {

Name make_name(const void* bytes, std::size_t size) noexcept {
    Name name{};
    if (bytes != nullptr) std::memcpy(name.data(), bytes, std::min(size, name.size()));
    return name;
}

bool give_name(const Name& name, std::uint32_t format, void* to, std::size_t* room) noexcept {
    const std::size_t size = name_size(format);
    std::copy_n(name.begin(), std::min(*room, size), static_cast<std::byte*>(to));
    return std::exchange(*room, size) >= size;
}

std::optional<Location> Location::parse(const Name& name) noexcept {
    Location location;
    std::memcpy(&location.address_, name.data(), sizeof location.address_);
    if (location.is_ipv4() || location.address_.sin6_family == AF_INET6) return location;
    return {};
}

Result<Location> Location::look_up(const char* node, const char* service, std::uint64_t flags,
                                   std::uint32_t format) noexcept {
    const int family = format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_INET;
    const addrinfo wanted{.ai_flags = ((flags & FI_SOURCE) != 0 ? AI_PASSIVE : 0) |
                                      ((flags & FI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                          .ai_family = is_socket_format(format) ? family : AF_UNSPEC,
                          .ai_socktype = SOCK_DGRAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(node, service, &wanted, &found)) {
        return Error{Status::kInvalidArgument, "cannot resolve host '%s' and port '%s': %s",
                     node != nullptr ? node : "", service != nullptr ? service : "",
                     gai_strerror(error)};
    }
    Location location = *parse(make_name(found->ai_addr, found->ai_addrlen));
    for (const addrinfo* next = found->ai_next; next != nullptr; next = next->ai_next) {
        const Location other = *parse(make_name(next->ai_addr, next->ai_addrlen));
        const bool takes_both = other.is_wildcard() && other.check_binding() != -EAFNOSUPPORT;
        if (other.is_ipv4() ? !location.is_ipv4() && !other.is_wildcard() : takes_both)
            location = other;
    }
    freeaddrinfo(found);
    return location;
}

int Location::check_binding() const noexcept {
    const int fd = socket(address_.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return -errno;
    const int result = bind(fd, get(), size()) == 0 ? 0 : -errno;
    close(fd);
    return result;
}

std::string Location::to_string() const {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(get(), size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    const std::string ip = host.data();
    return (is_ipv4() ? ip : '[' + ip + ']') + ':' + std::to_string(port());
}

}  // namespace uct_ud::fabric
