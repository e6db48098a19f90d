// The address of an interface with several RDMA ports holds the second in place of what is constant
// or unused in the first:
//                 RoCE                        InfiniBand
//   `port`        in its top byte, that of the second's 24-bit queue pair number
//   `qkey`        the last 4 bytes of its GID  its LID, under the rest of that number
//   `lid`         the rest of that number
#include "uct_ud/datapath/device_address.h"

namespace uct_ud {
namespace {

constexpr std::uint8_t kHasSecond = 0x80;
constexpr std::uint32_t kQpnMask = 0xffffff;

Places unpack_ports(const DeviceAddress& packed) noexcept {
    DeviceAddress first = packed;
    first.flags &= static_cast<std::uint8_t>(~(DeviceAddress::kSeveralCards | kHasSecond));
    if ((packed.flags & kHasSecond) == 0) return {first};
    first.port &= kQpnMask;
    first.qkey = kQkey;
    DeviceAddress second = first;
    second.port = packed.port >> 24U << 16U;
    if (packed.link == LinkKind::kInfiniBand) {
        second.port |= packed.qkey >> 16U;
        second.lid = static_cast<std::uint16_t>(packed.qkey);
    } else {
        second.port |= packed.lid;
        first.lid = second.lid = 0;
        const std::uint32_t tail = htonl(packed.qkey);
        std::memcpy(&second.host[kIpv4Offset], &tail, sizeof tail);
    }
    return {first, second};
}

}  // namespace

DeviceAddress pack_ports(const DeviceAddress& first, const DeviceAddress& second) noexcept {
    DeviceAddress packed = first;
    packed.flags |= DeviceAddress::kSeveralCards | kHasSecond;
    packed.port |= second.port >> 16U << 24U;
    DeviceAddress told = second;
    if (first.link == LinkKind::kInfiniBand) {
        packed.qkey = second.port << 16U | second.lid;
        // Without a GRH only the subnet's prefix matters.
        if ((first.flags & DeviceAddress::kNeedsGrh) == 0)
            std::copy_n(&first.host[8], 8, &told.host[8]);
    } else {
        std::memcpy(&packed.qkey, &second.host[kIpv4Offset], sizeof packed.qkey);
        packed.qkey = ntohl(packed.qkey);
        packed.lid = static_cast<std::uint16_t>(second.port);
    }
    if (unpack_ports(packed) == Places{first, told}) return packed;
    packed = first;
    packed.flags |= DeviceAddress::kSeveralCards;
    return packed;
}

Places places_of(const DeviceAddress& address) noexcept {
    if (address.link != LinkKind::kUdp) return unpack_ports(address);
    Places places;
    for (const IpAddress& ip : host_addresses_of(address)) {
        places.push_back({.host = ip, .port = address.port, .mtu = address.mtu});
    }
    return places;
}

bool is_same_card(const DeviceAddress& one, const DeviceAddress& other) noexcept {
    if (one.link == LinkKind::kUdp) return one.host == other.host;
    return one.port == other.port &&
           (one.link == LinkKind::kInfiniBand ? one.lid == other.lid : one.host == other.host);
}

}  // namespace uct_ud
