// The cards of the hosts of one run: how many, and when they stall, die, return and get new
// addresses.
#pragma once

#include <set>

#include "model/model.h"

namespace uct_ud::soak {

/// Each host has one card that may fall ill, so that a link between two hosts always works. None of
/// this is a cause for a failure.
class Cards {
  public:
    /// Leaving a card takes up to a second, whatever the timeout.
    static constexpr Nanos kPeerTimeout = 8 * kSecond;

    explicit Cards(model::World& world) : world_{world} {}

    /// Gives most hosts further cards.
    void equip(sim::HostOptions& options);
    /// Once all hosts are there. Each card may reach only those in the same place.
    void lay();
    /// Returns what heals it, if anything can.
    std::function<void()> spoil(sim::Host& host);

  private:
    void set_loss(const sim::Host& card, double loss);

    model::World& world_;
    bool are_rails_apart_ = world_.one_in(3);
    std::size_t first_ill_ = world_.choose(2);
    std::set<std::size_t> ill_;  ///< Hosts.
};

}  // namespace uct_ud::soak
