// Two tiers of switches, with as many paths between two leaves as there are spines.
#pragma once

#include <vector>

#include "sim/link.h"
#include "sim/packet.h"
#include "sim/random.h"

namespace uct_ud::sim {

struct LeafSpineOptions {
    std::size_t leaves = 8;
    std::size_t hosts_per_leaf = 8;  ///< In the order in which they are added.
    std::size_t spines = 8;
    LinkOptions cable;    ///< Between a leaf and a spine. A host has its own link to its leaf.
    bool sprays = false;  ///< A leaf draws a spine for each packet, and ignores its flow label.
};

/// Between a leaf and a spine. It may be changed at any time; no switch takes notice.
struct Cable {
    Link up;
    Link down;
    double loss = 0;  ///< In both directions. 1 is a dead cable.

    void set_gigabits(double gigabits) noexcept {
        up.options().gigabits = down.options().gigabits = gigabits;
    }
};

class LeafSpine {
  public:
    /// `seed` decides how flows are hashed.
    LeafSpine(const LeafSpineOptions& options, std::uint64_t seed);

    /// Further hosts begin again at the first leaf.
    [[nodiscard]] std::size_t leaf_of(std::size_t host) const noexcept {
        return host / options_.hosts_per_leaf % options_.leaves;
    }
    Cable& cable(std::size_t leaf, std::size_t spine) {
        return cables_.at(leaf * options_.spines + spine);
    }
    /// Unless it sprays, that depends only on the packet's two hosts and its flow label.
    [[nodiscard]] std::size_t choose_spine(const Packet& packet, Random& random) const noexcept;

  private:
    LeafSpineOptions options_;
    std::uint64_t seed_;
    std::vector<Cable> cables_;
};

}  // namespace uct_ud::sim
