#include "uct_ud/datapath/device_address.h"

#include <cstdio>

namespace uct_ud {
namespace {

const char* link_name(LinkKind link) noexcept {
    switch (link) {
        case LinkKind::kUdp:
            return "udp";
        case LinkKind::kInfiniBand:
            return "infiniband";
        case LinkKind::kRoceV1:
            return "roce-v1";
        case LinkKind::kRoceV2:
            return "roce-v2";
        case LinkKind::kEfa:
            return "efa";
    }
    return "unknown-link";
}

}  // namespace

std::array<char, 96> describe(const DeviceAddress& packed) noexcept {
    const DeviceAddress address = places_of(packed).front();
    std::array<char, 96> text{};
    const char* const link = link_name(address.link);
    if (address.link == LinkKind::kUdp) {
        const IpAddress& host = address.host;
        std::snprintf(text.data(), text.size(), is_ipv4(host) ? "%s %s:%u" : "%s [%s]:%u", link,
                      format_ip(host).data(), address.port);
        return text;
    }
    std::array<char, INET6_ADDRSTRLEN> gid{};
    inet_ntop(AF_INET6, address.host.data(), gid.data(), gid.size());
    if (address.link == LinkKind::kInfiniBand) {
        std::snprintf(text.data(), text.size(), "%s lid 0x%x gid %s qpn 0x%x", link, address.lid,
                      gid.data(), address.port);
    } else {
        std::snprintf(text.data(), text.size(), "%s gid %s qpn 0x%x", link, gid.data(),
                      address.port);
    }
    return text;
}

std::array<char, 96> describe_card(const DeviceAddress& packed) noexcept {
    const DeviceAddress address = places_of(packed).front();
    std::array<char, 96> text{};
    if (address.link == LinkKind::kInfiniBand) {
        std::snprintf(text.data(), text.size(), "lid 0x%x", address.lid);
    } else {
        std::ranges::copy(format_ip(address.host), text.begin());
    }
    return text;
}

}  // namespace uct_ud
