// IP addresses in the 16-byte form of DeviceAddress::host.
#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace uct_ud {

using IpAddress = std::array<std::uint8_t, 16>;

/// Where the four bytes of an IPv4 address start.
inline constexpr std::size_t kIpv4Offset = 12;
inline constexpr IpAddress kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

[[nodiscard]] inline bool is_ipv4(const IpAddress& ip) noexcept {
    return std::equal(ip.begin(), ip.begin() + kIpv4Offset, kIpv4Prefix.begin());
}

[[nodiscard]] inline bool is_loopback(const IpAddress& ip) noexcept {
    constexpr IpAddress kIpv6Loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    return is_ipv4(ip) ? ip[kIpv4Offset] == 127 : ip == kIpv6Loopback;
}

/// An IPv6 address that means something only together with an interface.
[[nodiscard]] inline bool is_link_local(const IpAddress& ip) noexcept {
    return ip[0] == 0xfe && (ip[1] & 0xc0U) == 0x80;
}

/// Not a wildcard, a multicast group or the broadcast address.
[[nodiscard]] inline bool is_unicast(const IpAddress& ip) noexcept {
    if (!is_ipv4(ip)) return ip != IpAddress{} && ip[0] != 0xff;
    const std::uint8_t first = ip[kIpv4Offset];
    const bool multicast = first >= 224 && first < 240;
    return first != 0 && first != 255 && !multicast;
}

/// An IPv4 subnet holds only IPv4 addresses, and an IPv6 subnet only IPv6 addresses.
struct Subnet {
    IpAddress base{};
    unsigned bits = 0;  ///< Of the 128, so from 96 for IPv4.

    bool operator==(const Subnet&) const = default;
    [[nodiscard]] bool is_default() const noexcept { return bits == (is_ipv4(base) ? 96 : 0); }
    [[nodiscard]] bool contains(const IpAddress& ip) const noexcept {
        const unsigned whole = bits / 8;
        return is_ipv4(ip) == is_ipv4(base) &&
               std::equal(ip.begin(), ip.begin() + whole, base.begin()) &&
               (bits % 8 == 0 || (ip[whole] ^ base[whole]) >> (8 - bits % 8) == 0);
    }
};

[[nodiscard]] inline IpAddress from_ipv4(const void* four_bytes) noexcept {
    IpAddress ip = kIpv4Prefix;
    std::memcpy(&ip[kIpv4Offset], four_bytes, 4);
    return ip;
}

/// "192.0.2.1" or "::1", NUL-terminated.
[[nodiscard]] inline std::array<char, INET6_ADDRSTRLEN> format_ip(const IpAddress& ip) noexcept {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const bool v4 = is_ipv4(ip);
    inet_ntop(v4 ? AF_INET : AF_INET6, &ip[v4 ? kIpv4Offset : 0], text.data(), text.size());
    return text;
}

}  // namespace uct_ud
