// Which of this host's addresses an interface uses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "uct_ud/datapath/host/host_network.h"

namespace uct_ud::udp {

/// The largest datagram that needs no fragments on that link, within `limit` unless that is 0.
[[nodiscard]] std::uint32_t datagram_mtu(const LocalAddress& local, std::uint32_t limit) noexcept;
/// Why the address cannot be used, and the cure; empty if it can.
[[nodiscard]] std::string obstacle_of(const LocalAddress& local);

/// Which datagrams a wildcard socket takes. The first of these that fits decides; otherwise none.
struct Admission {
    std::vector<Subnet> subnets;            ///< Those that are sent there.
    std::vector<IpAddress> refused;         ///< Not those that are sent there.
    std::vector<std::uint32_t> interfaces;  ///< Those that arrive there.
};

struct Binding {
    LocalAddress local;
    /// Those that may be used, starting with `local`. Some may be down.
    std::vector<LocalAddress> cards;
    /// Those that fit into an Address, starting with `local.ip`.
    std::vector<IpAddress> addresses;
    std::uint32_t names = 0;  ///< How many Config::device has.
    /// The socket is bound to no one address, and so may use those that come later.
    bool is_wildcard = false;
    std::optional<Admission> admission;  ///< For a wildcard with names.
    std::uint16_t first_port = 0;        ///< 0 lets the kernel choose.
    std::uint16_t last_port = 0;
};

/// `device` is as in Config::device. With `needs_all`, each of its names must fit an address.
Result<Binding> choose_binding(std::string_view device, const HostNetwork& host,
                               bool needs_all = true);

}  // namespace uct_ud::udp
