// Where a queue pair or a socket is.
#pragma once

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <span>

#include "uct_ud/datapath/ip_address.h"

namespace uct_ud {

/// These values travel in addresses and handshakes.
enum class LinkKind : std::uint8_t {
    kUdp = 1,
    kInfiniBand = 2,
    kRoceV1 = 3,
    kRoceV2 = 4,
    kEfa = 5,
};

/// Every interface has this Q_Key, so that one which inherits a QP number hears its predecessor's
/// peers and can tell them. Bit 31 would need privilege.
inline constexpr std::uint32_t kQkey = 0x75637475;

inline constexpr std::uint32_t kMinMtu = 256;
inline constexpr std::uint32_t kMaxMtu = 8192;

struct DeviceAddress {
    /// Set by an InfiniBand port that needs a GRH on every packet.
    static constexpr std::uint8_t kNeedsGrh = 1;
    /// On InfiniBand the next three bits of `flags` are the port's LMC: it answers to `lid` with
    /// any value in so many of the lowest bits.
    static constexpr unsigned kLmcShift = 1;
    static constexpr unsigned kLmcMask = 7;
    /// On verbs: the interface has further cards.
    static constexpr std::uint8_t kSeveralCards = 0x40;
    /// On UDP: the socket is bound to every address of its host, and takes what comes by loopback.
    static constexpr std::uint8_t kEveryAddress = 1;

    /// A GID, or an IP address; IPv4 as ::ffff:a.b.c.d. It may be packed; see places_of().
    IpAddress host{};
    std::uint32_t port = 0;  ///< The QP number, or the UDP port.
    std::uint32_t qkey = 0;
    std::uint16_t lid = 0;
    std::uint16_t pkey = 0;
    std::uint16_t mtu = 0;  ///< The largest datagram that it sends or takes.
    LinkKind link = LinkKind::kUdp;
    std::uint8_t flags = 0;

    bool operator==(const DeviceAddress&) const = default;
};

using AddressList = boost::container::static_vector<IpAddress, 6>;

/// The host's preferred address first. Just DeviceAddress::host, unless it is a packed UDP
/// address. Never empty, whatever the bytes are.
[[nodiscard]] AddressList host_addresses_of(const DeviceAddress& address) noexcept;

/// For UDP, and at least one unicast address. False, with nothing changed, if they do not fit.
[[nodiscard]] bool set_host_addresses(DeviceAddress& address,
                                      std::span<const IpAddress> hosts) noexcept;

using Places = boost::container::static_vector<DeviceAddress, AddressList::static_capacity>;

/// One address for each card that `address` tells of, with the preferred one first. Never empty.
[[nodiscard]] Places places_of(const DeviceAddress& address) noexcept;

/// The address of an interface that has these two RDMA ports, and perhaps more. It tells of the
/// second only if that differs from the first in few bytes.
[[nodiscard]] DeviceAddress pack_ports(const DeviceAddress& first,
                                       const DeviceAddress& second) noexcept;

/// For addresses that are not packed. Leaves out the UDP port, which a NAT may change.
[[nodiscard]] bool is_same_card(const DeviceAddress& one, const DeviceAddress& other) noexcept;

/// Such as "udp 127.0.0.1:7000" or "roce-v2 gid ::ffff:10.0.0.1 qpn 0x11", NUL-terminated.
[[nodiscard]] std::array<char, 96> describe(const DeviceAddress& packed) noexcept;
/// What of that is the same for all processes on the card: "127.0.0.1", "lid 0x5", or a GID.
[[nodiscard]] std::array<char, 96> describe_card(const DeviceAddress& packed) noexcept;

}  // namespace uct_ud
