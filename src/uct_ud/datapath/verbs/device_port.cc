#include "uct_ud/datapath/verbs/device_port.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <tuple>
#include <vector>

#include "uct_ud/datapath/datapath.h"
#include "uct_ud/datapath/host/network.h"
#include "uct_ud/datapath/host/text_file.h"
#include "uct_ud/datapath/verbs/errors.h"

namespace uct_ud::verbs {
namespace {

constexpr std::uint32_t kAmazonVendorId = 0x1d0f;
constexpr std::uint32_t kBroadcomVendorId = 0x14e4;
constexpr std::uint32_t kHuaweiVendorId = 0x19e5;
constexpr std::uint32_t kSoftRoceVendorId = 0xffffff;
/// DSCP 26, which lossless RoCE fabrics are commonly set up for.
constexpr std::uint8_t kUsualRoceClass = 26 << 2;
constexpr std::uint8_t kDscpBits = 0xfc;
/// Adapters take the UDP source port from a label's low 14 bits.
constexpr std::uint32_t kFlowLabels = 0x4000;
constexpr std::uint16_t kFullMember = 0x8000;
constexpr std::uint16_t kPartitionBits = 0x7fff;
constexpr int kAddressableGids = 256;  // an address handle has 8 bits for the index
constexpr std::uint8_t kHopLimit = 255;

struct GidEntry {
    Gid gid{};
    LinkKind link = LinkKind::kInfiniBand;
    std::uint8_t index = 0;
};

int gid_count(const DevicePort& port) noexcept {
    return std::min(port.attributes.gid_tbl_len, kAddressableGids);
}

/// Returns an errno value: ENODATA for a hole.
int read_gid(const DevicePort& port, int index, GidEntry& out) noexcept {
    ibv_gid_entry entry{};
    const int error =
        ibv_query_gid_ex(port.context(), port.number, static_cast<std::uint32_t>(index), &entry, 0);
    if (error != 0) return error;
    out.gid = std::bit_cast<Gid>(entry.gid);
    out.index = static_cast<std::uint8_t>(index);
    if (port.is_roce()) {
        out.link = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? LinkKind::kRoceV2 : LinkKind::kRoceV1;
    } else {
        out.link = port.is_efa() ? LinkKind::kEfa : LinkKind::kInfiniBand;
    }
    return out.gid == Gid{} ? ENODATA : 0;
}

constexpr std::array kRoceRanks{
    "RoCE v2 with an IPv4 address",
    "RoCE v2 with a global IPv6 address",
    "RoCE v2 with a link-local address, which does not route",
    "RoCE v1 with an IPv4 address, which does not route",
    "RoCE v1 with a global IPv6 address, which does not route",
    "RoCE v1 with a link-local address, which does not route",
};

/// An index into kRoceRanks; lower is better.
std::size_t rank(const GidEntry& entry) noexcept {
    const Gid& gid = entry.gid;
    const std::size_t version = entry.link == LinkKind::kRoceV2 ? 0 : 3;
    if (is_ipv4(gid)) return version + (gid[12] == 169 && gid[13] == 254 ? 2 : 0);
    return version + (gid[0] == 0xfe && (gid[1] & 0xc0U) == 0x80 ? 2 : 1);
}

void adopt(DevicePort& port, const GidEntry& entry, const char* why) noexcept {
    port.address.host = entry.gid;
    port.address.link = entry.link;
    port.slots.gid = entry.index;
    port.why_this_gid = why;
}

Error choose_roce_gid(DevicePort& port) {
    std::vector<GidEntry> entries;
    for (int index = 0; index < gid_count(port); ++index) {
        GidEntry entry;
        const int error = read_gid(port, index, entry);
        if (error == ENODATA) continue;
        if (error != 0) return call_failed(port.name.c_str(), "read the GID table", error);
        entries.push_back(entry);
    }
    // A shared adapter also lists the addresses of other containers, which end when those do.
    const Result<std::vector<LocalAddress>> ours = list_local_addresses();
    std::ranges::sort(entries, {}, [&](const GidEntry& entry) {
        const bool foreign = ours && std::ranges::count(*ours, entry.gid, &LocalAddress::ip) == 0;
        return std::tuple{foreign, rank(entry), entry.index};
    });
    for (const GidEntry& entry : entries) {
        adopt(port, entry, kRoceRanks[rank(entry)]);
        ibv_ah_attr path = port.path_to(port.address);
        errno = 0;
        if (const AhHandle proof{ibv_create_ah(port.pd(), &path)}) return {};
        const int error = errno;
        // HIP08 has no address handles, and its provider gives no reason.
        if (is_unsupported(error) || (error == 0 && port.device.vendor_id == kHuaweiVendorId)) {
            return no_datagrams(port.name.c_str());
        }
        if (error == ENOMEM)
            return call_failed(port.name.c_str(), "create an address handle", error);
    }
    return Error{Status::kDeviceError,
                 "%s: none of its %zu GIDs can be used: give its network interface an IP address "
                 "and bring it up",
                 port.name.c_str(), entries.size()};
}

Error choose_gid(DevicePort& port, std::int32_t wanted) {
    if (wanted < 0 && port.is_roce()) return choose_roce_gid(port);
    GidEntry entry;
    const int error =
        wanted < gid_count(port) ? read_gid(port, std::max(wanted, 0), entry) : ENODATA;
    if (error == ENODATA && wanted >= 0) {
        return Error{Status::kInvalidArgument,
                     "%s has no GID at index %d: set gid_index to one that ibv_devinfo -v lists, "
                     "or to -1",
                     port.name.c_str(), wanted};
    }
    if (error != 0) return call_failed(port.name.c_str(), "read the GID table", error);
    adopt(port, entry, wanted < 0 ? "the port's own GID" : "set by gid_index");
    return {};
}

/// Finds the first key in `partition` (0: in any), preferring a full member. Returns an errno
/// value: ENODATA if there is none.
int find_pkey(const DevicePort& port, std::uint32_t partition, std::uint16_t& key,
              std::uint16_t& slot) noexcept {
    const std::uint16_t count =
        port.is_roce() || port.is_efa() ? std::uint16_t{1} : port.attributes.pkey_tbl_len;
    key = 0;
    for (std::uint16_t index = 0; index < count && (key & kFullMember) == 0; ++index) {
        __be16 raw = 0;
        errno = 0;
        if (ibv_query_pkey(port.context(), port.number, index, &raw) != 0) {
            return errno != 0 ? errno : EIO;
        }
        const std::uint16_t found = ntohs(raw);
        const std::uint32_t its_partition = found & kPartitionBits;
        if (its_partition == 0 || (partition != 0 && its_partition != partition)) continue;
        if (key == 0 || (found & kFullMember) != 0) {
            key = found;
            slot = index;
        }
    }
    return key != 0 ? 0 : ENODATA;
}

/// NVIDIA's drivers show the class that the administrator has given the port.
std::uint8_t usual_traffic_class(const DevicePort& port) {
    if (port.address.link != LinkKind::kRoceV2) return 0;
    const std::string path = std::string{port.context()->device->ibdev_path} + "/tc/" +
                             std::to_string(port.number) + "/traffic_class";
    std::uint8_t usual = kUsualRoceClass;
    for_each_line(path.c_str(), [&](const char* line) {
        int value = -1;
        std::sscanf(line, "Global tclass=%d", &value);
        if (value >= 0 && value <= UINT8_MAX) usual = static_cast<std::uint8_t>(value);
    });
    return usual;
}

Error choose_pkey(DevicePort& port, std::uint32_t wanted) noexcept {
    const int error = find_pkey(port, wanted & kPartitionBits, port.address.pkey, port.slots.pkey);
    if (error == ENODATA) {
        return Error{wanted != 0 ? Status::kInvalidArgument : Status::kDeviceError,
                     "%s is in no partition that matches pkey %#x: set pkey to one that the subnet "
                     "manager gives this port",
                     port.name.c_str(), wanted};
    }
    return error != 0 ? call_failed(port.name.c_str(), "read the P_Key table", error) : Error{};
}

/// The paths to a host fill one block of labels, but never the first: 0 means no label. Block and
/// order depend on our QP, so that the processes of a host do not all start on the same path.
std::uint32_t flow_label(const DeviceAddress& own, const DeviceAddress& peer,
                         std::uint32_t index) noexcept {
    static_assert(std::has_single_bit(kMaxPaths));
    std::uint64_t hash = own.port;
    for (const std::uint8_t byte : peer.host) hash = (hash ^ byte) * 0x9e3779b97f4a7c15U;
    const auto first = kMaxPaths + (hash >> 32U) % (kFlowLabels - kMaxPaths);
    return static_cast<std::uint32_t>(first) ^ index;
}

}  // namespace

std::array<char, 46> gid_text(const Gid& gid) noexcept {
    std::array<char, 46> text{};
    inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
    return text;
}

bool DevicePort::is_efa() const noexcept { return device.vendor_id == kAmazonVendorId; }

bool DevicePort::is_roce() const noexcept {
    return attributes.link_layer == IBV_LINK_LAYER_ETHERNET && !is_efa();
}

// Old kernels give it no vendor.
bool DevicePort::is_soft_roce() const noexcept {
    return device.vendor_id == kSoftRoceVendorId || name.starts_with("rxe");
}

// These providers then confuse the ids of requests. Broadcom's was mended in rdma-core 47, but
// nothing tells which release is loaded.
bool DevicePort::survives_reset() const noexcept {
    return !is_efa() && device.vendor_id != kBroadcomVendorId;
}

std::uint64_t DevicePort::bits_per_second() const noexcept {
    // Each attribute has one bit set, whose position is the index here.
    constexpr std::array<std::uint64_t, 5> kLanes{1, 4, 8, 12, 2};
    constexpr std::array<std::uint64_t, 8> kMegabitsPerLane{2'000,  4'000,  8'000,  10'000,
                                                            13'640, 25'000, 50'000, 100'000};
    const auto look_up = [](const auto& table, std::uint8_t code) {
        const auto index = static_cast<std::size_t>(std::countr_zero(code));
        return std::has_single_bit(code) && index < table.size() ? table[index] : 0;
    };
    std::uint64_t lane = look_up(kMegabitsPerLane, attributes.active_speed);
    // Ethernet borrows the codes of InfiniBand's slowest lanes, but not their 8b/10b encoding.
    if (is_roce() && lane < 10'000) lane += lane / 4;
    return look_up(kLanes, attributes.active_width) * lane * 1'000'000;
}

std::uint32_t DevicePort::count_paths(const DeviceAddress& peer) const noexcept {
    if (peer.host == address.host) return 1;
    // Soft-RoCE takes the source port from the QP number.
    if (address.link == LinkKind::kRoceV2) return is_soft_roce() ? 1 : kMaxPaths;
    if (address.link != LinkKind::kInfiniBand) return 1;
    const std::uint32_t lids =
        1U << (unsigned{peer.flags} >> DeviceAddress::kLmcShift & DeviceAddress::kLmcMask);
    return peer.lid % lids == 0 ? std::min(lids, kMaxPaths) : 1;
}

ibv_ah_attr DevicePort::path_to(const DeviceAddress& peer, std::uint32_t index) const noexcept {
    ibv_ah_attr path{};
    path.port_num = number;
    path.sl = service_level;
    const bool infiniband = address.link == LinkKind::kInfiniBand;
    if (infiniband) path.dlid = static_cast<std::uint16_t>(peer.lid | index);
    if (!infiniband || ((address.flags | peer.flags) & DeviceAddress::kNeedsGrh) != 0) {
        path.is_global = 1;
        std::memcpy(&path.grh.dgid, peer.host.data(), peer.host.size());
        path.grh.sgid_index = slots.gid;
        path.grh.hop_limit = kHopLimit;
        path.grh.traffic_class = traffic_class;
    }
    if (!infiniband && count_paths(peer) > 1)
        path.grh.flow_label = flow_label(address, peer, index);
    return path;
}

Error choose_address(DevicePort& port, const Config& config) {
    port.service_level = static_cast<std::uint8_t>(config.service_level);
    const std::uint32_t link_mtu =
        128U << std::clamp(port.attributes.active_mtu, IBV_MTU_256, IBV_MTU_4096);
    port.address.mtu =
        static_cast<std::uint16_t>(config.mtu != 0 ? std::min(config.mtu, link_mtu) : link_mtu);
    if (!port.is_roce() && !port.is_efa()) {
        port.address.lid = port.attributes.lid;
        port.address.flags = static_cast<std::uint8_t>(
            (port.attributes.lmc & DeviceAddress::kLmcMask) << DeviceAddress::kLmcShift);
        if ((port.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
            port.address.flags |= DeviceAddress::kNeedsGrh;
        }
    }
    if (const Error error = choose_pkey(port, config.pkey)) return error;
    if (const Error error = choose_gid(port, config.gid_index)) return error;
    port.traffic_class = config.traffic_class == kAutoTrafficClass
                             ? usual_traffic_class(port)
                             : static_cast<std::uint8_t>(config.traffic_class);
    // We read no ECN marks, so a switch must not mark our packets in place of dropping them.
    if (port.is_roce()) port.traffic_class &= kDscpBits;
    return {};
}

AddressCheck check_address(const DevicePort& port) noexcept {
    AddressCheck check{.slots = port.slots};
    if (port.address.link == LinkKind::kInfiniBand) {
        ibv_port_attr now{};
        if (ibv_query_port(port.context(), port.number, &now) != 0) return check;
        if (now.state == IBV_PORT_ACTIVE && now.lid != port.address.lid) {
            return {.verdict = AddressCheck::Verdict::kNewLid};
        }
    }
    std::uint16_t pkey = 0;
    if (find_pkey(port, port.address.pkey & kPartitionBits, pkey, check.slots.pkey) != 0)
        return check;
    // The slot in use comes first: the same address may be listed again for another VLAN.
    for (int step = 0; step < gid_count(port); ++step) {
        GidEntry entry;
        if (read_gid(port, (port.slots.gid + step) % gid_count(port), entry) == 0 &&
            entry.gid == port.address.host && entry.link == port.address.link) {
            check.verdict = AddressCheck::Verdict::kPresent;
            check.slots.gid = entry.index;
            break;
        }
    }
    return check;
}

}  // namespace uct_ud::verbs
