#include "uct_ud/datapath/verbs/port_set.h"

#include "uct_ud/datapath/card.h"
#include "uct_ud/datapath/host/locality.h"

namespace uct_ud::verbs {

bool can_join(const DevicePort& first, const DevicePort& other) noexcept {
    return first.address.link == other.address.link && first.address.pkey == other.address.pkey &&
           is_ipv4(first.address.host) == is_ipv4(other.address.host);
}

std::vector<ChosenPort> choose_ports(std::span<const DevicePort> ports, std::uint32_t rails,
                                     bool keeps_all) {
    std::vector<ChosenPort> chosen;
    std::vector<Merit> merits;
    for (std::size_t index = 0; index < ports.size(); ++index) {
        const DevicePort& port = ports[index];
        if (!can_join(ports.front(), port)) continue;
        chosen.push_back({index});
        // A card with a smaller MTU has to send fragments.
        merits.push_back(
            {port.address.mtu < ports.front().address.mtu ? 0 : 1 + port.bits_per_second(),
             is_near(port.context()->device->ibdev_path)});
    }
    for (std::size_t i = 0; i < chosen.size(); ++i)
        chosen[i].tier = tier_of(merits[i], merits, rails);
    std::ranges::sort(chosen.begin() + 1, chosen.end(), {},
                      [](const ChosenPort& each) { return std::pair{each.tier, each.index}; });
    chosen.resize(
        std::min({chosen.size(), keeps_all ? kMaxCards : std::size_t{rails} + 1, kMaxCards}));
    return chosen;
}

}  // namespace uct_ud::verbs
