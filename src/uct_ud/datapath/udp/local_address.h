// The IP addresses of this host, and which of them a device name means.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "uct_ud/datapath/ip_address.h"
#include "uct_ud/status.h"

namespace uct_ud::udp {

struct LocalAddress {
    IpAddress ip{};
    std::string interface;
    std::uint32_t interface_index = 0;
    std::uint32_t interface_mtu = 0;
    bool up = false;
    bool has_carrier = false;
    bool on_loopback = false;

    /// A value for Config::device.
    [[nodiscard]] std::string name() const;
    /// The largest datagram that needs no fragments, within `limit` unless that is 0.
    [[nodiscard]] std::uint32_t datagram_mtu(std::uint32_t limit) const noexcept;
    /// Why it cannot be used, and the cure; empty if it can.
    [[nodiscard]] std::string obstacle() const;
};

struct Binding {
    LocalAddress local;
    std::uint16_t port = 0;  ///< 0 lets the kernel choose.
};

/// Sorted by sort_by_preference().
Result<std::vector<LocalAddress>> list_local_addresses();

/// Addresses that other hosts can reach come first, and within an interface IPv4 does.
void sort_by_preference(std::vector<LocalAddress>& addresses);

/// `device` is as in Config::device; where it fits several addresses, the first wins.
Result<Binding> choose_binding(std::string_view device, std::span<const LocalAddress> addresses);

}  // namespace uct_ud::udp
