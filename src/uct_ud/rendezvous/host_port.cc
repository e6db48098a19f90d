#include "uct_ud/rendezvous/host_port.h"

#include <netdb.h>

#include <bit>
#include <charconv>
#include <memory>

namespace uct_ud {
namespace {

constexpr std::size_t kLongestHost = 255;

ScopedIp ip_of(const addrinfo& entry) noexcept {
    if (entry.ai_family == AF_INET) {
        return {from_ipv4(&reinterpret_cast<const sockaddr_in*>(entry.ai_addr)->sin_addr)};
    }
    const auto& address = *reinterpret_cast<const sockaddr_in6*>(entry.ai_addr);
    return {std::bit_cast<IpAddress>(address.sin6_addr), address.sin6_scope_id};
}

}  // namespace

Result<HostPort> HostPort::parse(std::string_view text) {
    HostPort parsed;
    parsed.text_ = text;
    const std::size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    const std::string_view port = text.substr(colon + 1);
    const auto [end, error] = std::from_chars(port.begin(), port.end(), parsed.port_);
    if (colon == std::string_view::npos || error != std::errc{} || end != port.end() ||
        host.empty() || host.size() > kLongestHost || host.find('\0') != std::string_view::npos ||
        host.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string_view::npos) {
        return Error{Status::kInvalidArgument,
                     "\"%.300s\" is not a host and a port: write it like node1:7000, "
                     "192.0.2.1:7000 or [2001:db8::1]:7000",
                     parsed.text()};
    }
    parsed.host_ = host;
    return parsed;
}

Result<std::vector<ScopedIp>> HostPort::read_numeric() const { return look_up(AI_NUMERICHOST); }

Result<std::vector<ScopedIp>> HostPort::look_up(int flags) const {
    const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_DGRAM};
    addrinfo* first = nullptr;
    if (const int code = getaddrinfo(host_.c_str(), nullptr, &hints, &first); code != 0) {
        return Error{Status::kUnreachable,
                     "cannot find the host of %s (%s): check the name, or give an IP address",
                     text(), gai_strerror(code)};
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list{first, freeaddrinfo};
    std::vector<ScopedIp> found;
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        const ScopedIp ip = ip_of(*entry);
        if (std::ranges::find(found, ip) == found.end()) found.push_back(ip);
    }
    return found;
}

}  // namespace uct_ud
