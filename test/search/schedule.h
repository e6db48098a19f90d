// One schedule of a handshake: two hosts that do nothing unless they are told to.
#pragma once

#include <array>

#include "model/model.h"

namespace uct_ud::search {

enum class Scene : std::uint8_t { kOneSided, kCrossed, kPaired };
inline constexpr std::array kSceneNames{"one-sided", "crossed", "paired"};

/// At this step take this event, in place of event 0, which is what a perfect network would do.
struct Departure {
    std::size_t step = 0;
    std::size_t event = 0;
};

/// Follows `departures` until nothing is in flight, or for `most_steps`, then lets everything run
/// and checks the end. Returns how many events were possible at each step.
std::vector<std::size_t> play(Scene scene, std::span<const Departure> departures,
                              std::size_t most_steps, model::Totals& totals);

}  // namespace uct_ud::search
