#include "sim/leaf_spine.h"

#include "common/hash_index.h"

namespace uct_ud::sim {

LeafSpine::LeafSpine(const LeafSpineOptions& options, std::uint64_t seed)
    : options_{options},
      seed_{seed},
      cables_(options.leaves * options.spines, {Link{options.cable}, Link{options.cable}}) {}

std::size_t LeafSpine::choose_spine(const Packet& packet, Random& random) const noexcept {
    if (options_.sprays) return random.below(options_.spines);
    const std::uint64_t hosts = mix(seed_ << 40U | packet.from << 20U | packet.to);
    return mix(hosts + packet.flow_label) % options_.spines;
}

}  // namespace uct_ud::sim
