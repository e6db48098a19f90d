// The IP addresses and routes of the calling thread's network namespace. They are read through
// ioctl() and /proc, since a hardened service may not open netlink sockets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "uct_ud/datapath/ip_address.h"
#include "uct_ud/status.h"

namespace uct_ud {

struct LocalAddress {
    IpAddress ip{};
    std::string interface;
    std::uint32_t interface_index = 0;
    std::uint32_t interface_mtu = 0;
    bool up = false;
    bool has_carrier = false;
    bool on_loopback = false;
    bool on_tunnel = false;
    bool transient = false;  ///< A temporary or deprecated IPv6 address, or a duplicate.

    /// A value for Config::device.
    [[nodiscard]] std::string name() const;
    bool operator==(const LocalAddress&) const = default;
};

struct KernelRoute {
    Subnet destination;
    IpAddress gateway{};  ///< Zero if the destination is on the link.
    std::string interface;
    std::uint32_t metric = 0;

    [[nodiscard]] bool is_on_link() const noexcept { return gateway == IpAddress{}; }
    bool operator==(const KernelRoute&) const = default;
};

/// An interface's primary address precedes its others. May throw std::bad_alloc.
Result<std::vector<LocalAddress>> list_local_addresses();

/// Empty if /proc is not mounted. Knows nothing of policy rules. May throw std::bad_alloc.
std::vector<KernelRoute> list_kernel_routes();

/// Tells network namespaces apart: that of a socket, or for -1 the calling thread's. Always 0
/// before Linux 5.14.
[[nodiscard]] std::uint64_t namespace_of(int fd) noexcept;

/// 0 if the driver does not say.
[[nodiscard]] std::uint64_t link_bits_per_second(const std::string& interface) noexcept;

}  // namespace uct_ud
