// Where an address handle leads.
#include "objects.h"

namespace shmverbs {
namespace {

bool answers_to(const Device& device, const PortState& port, const Ah& ah) {
    const bool has_gid =
        std::ranges::count(port.gids, PortGid{ah.path.grh.dgid, ah.source.type}) > 0;
    if (device.profile.link != Link::kInfiniBand) return has_gid;
    return (port.lid ^ ah.path.dlid) >> device.profile.lmc == 0 &&
           (ah.global ? has_gid : !device.profile.needs_grh);
}

bool shares_partition(uint16_t pkey, const PortState& port) {
    return std::ranges::any_of(port.pkeys, [&](uint16_t other) {
        return ((pkey ^ other) & 0x7fff) == 0 && ((pkey | other) & 0x8000) != 0;
    });
}

}  // namespace

bool leads_to_own_port(const Ah& ah) {
    const Device& device = device_of(ah.context);
    return answers_to(device, device.port(), ah);
}

uint32_t find_mac(const Ah& ah) {
    for (const Device* device : devices()) {
        if (const PortState port = device->port(); answers_to(*device, port, ah)) return port.mac;
    }
    return 0;
}

uint32_t find_way(const Ah& ah) {
    if (ah.source.type == IBV_GID_TYPE_ROCE_V2) return ah.path.grh.flow_label;
    if (device_of(ah.context).profile.link != Link::kInfiniBand) return 0;
    for (const Device* device : devices()) {
        if (device->profile.link == Link::kInfiniBand && answers_to(*device, device->port(), ah))
            return ah.path.dlid & ((1u << device->profile.lmc) - 1);
    }
    return 0;
}

Hop find_hop(const Qp& qp, const Ah& ah, uint32_t qpn, uint64_t length) {
    const Device& source = device_of(qp.context);
    const PortState own = source.port();
    if (ah.global && own.gid_at(ah.path.grh.sgid_index) != ah.source)
        return {.source_is_gone = true};
    if (!own.active || qp.pkey_index >= own.pkeys.size()) return {};
    for (const Device* device : devices()) {
        const PortState port = device->port();
        if (device->profile.link == source.profile.link && port.active &&
            answers_to(*device, port, ah) && shares_partition(own.pkeys[qp.pkey_index], port) &&
            port.mac == ah.mac && length <= device->profile.mtu) {
            return {.destination = device->host << kQpnBits | (qpn & kQpnMask)};
        }
    }
    return {};
}

}  // namespace shmverbs
