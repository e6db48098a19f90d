// UCT's device address. Connections need only the interface address; this one lets UCP tell
// which of a peer's devices are worth connecting to, and whether the peer is on this host.
#pragma once

#include <array>
#include <cstdint>

namespace uct_ud::ucx {

using Ip = std::array<std::uint8_t, 16>;  ///< IPv4 as ::ffff:a.b.c.d.

/// Whether the first `bits` are equal.
bool share_prefix(const Ip& a, const Ip& b, unsigned bits) noexcept;

/// Goes on the wire as it is.
struct DeviceAddress {
    enum Scope : std::uint8_t {
        kFabric,  ///< An RDMA port.
        kRouted,  ///< The host's default network interface, or one that the user has named.
        kSubnet,
        kHost,
    };

    std::array<std::uint8_t, 8> host{};  ///< The running kernel and the network namespace.
    Ip ip{};                             ///< Or the GID.
    std::uint8_t prefix_bits = 0;
    Scope scope = kFabric;

    bool operator==(const DeviceAddress&) const = default;
};

std::array<std::uint8_t, 8> this_host();

/// Null if `from` may reach `to`, and otherwise the reason. The answer is the same both ways.
const char* obstacle_between(const DeviceAddress& from, const DeviceAddress& to) noexcept;

}  // namespace uct_ud::ucx
