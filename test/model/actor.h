// An application that makes whatever calls World::choose() picks.
#pragma once

#include <initializer_list>

#include "model/model.h"

namespace uct_ud::model {

template <class T>
T pick(const World& world, std::initializer_list<T> values) {
    return values.begin()[world.choose(values.size())];
}

/// Small pools and queues, counters about to wrap, and odd devices.
sim::HostOptions choose_host(const World& world);

/// How often each kind of call is made. A run leaves some out, so that the others get further.
class Actor {
  public:
    /// Also acts in callbacks, until the run settles.
    explicit Actor(World& world);

    /// One call, or a few that belong together. `side` is the one to prefer, if any.
    void act(App& app, Side* side);

  private:
    enum class Call : std::uint8_t;

    void act_on(Side& side, Call call);
    void act_on(App& app, Call call);
    SendPlan choose_send(const Side& side) const;

    World& world_;
    std::vector<Call> calls_;  // each as often as its weight
    std::size_t callback_odds_;
    bool sends_unhandled_;
    std::size_t callback_budget_ = 0;
};

}  // namespace uct_ud::model
