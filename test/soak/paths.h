// The paths between the hosts of one run: how they differ, and when they die and return.
#pragma once

#include <set>

#include "model/model.h"

namespace uct_ud::soak {

/// From each host to each other at most one way is ill at a time, or a firewall admits only the
/// first. That is no cause for a failure, unless the sender may have no handle for another way.
class Paths {
  public:
    explicit Paths(model::World& world) : world_{world} {}

    /// Gives a device its number of paths and of handles.
    void equip(sim::DeviceOptions& device);
    /// Once all hosts are there. Some ways may be ill from the start to the end.
    void lay();
    /// Makes a way from or to `host` dead or lossy, or one each way. Returns what heals them, to be
    /// called after `duration`.
    std::function<void()> spoil(const sim::Host& host, Nanos duration);

  private:
    using Direction = std::pair<std::size_t, std::size_t>;

    void lay(Direction direction);
    /// Returns whether it did. It does not for ever if that would be an outage.
    bool spoil(Direction direction, Nanos duration);
    void heal(Direction direction);

    model::World& world_;
    std::set<Direction> ill_;
};

}  // namespace uct_ud::soak
