// How far behind an interface is with its own receive queue.
#pragma once

#include <cstdint>

#include "common/clock.h"

namespace uct_ud {

/// Is told nothing per packet, so it knows the time only as well as update() is frequent.
class Backlog {
  public:
    /// `drained_at` changes when a poll empties the queue, which holds `depth` packets.
    void update(Nanos now, Nanos drained_at, std::uint64_t polled, std::uint32_t depth) noexcept {
        const bool drained = drained_at != drained_at_;
        if (!drained && polled - polled_at_mark_ < depth) return;
        read_until_ = drained ? now : mark_;
        drained_at_ = drained_at;
        mark_ = now;
        polled_at_mark_ = polled;
    }

    /// The packets that arrived before this time have been polled.
    [[nodiscard]] Nanos read_until() const noexcept { return read_until_; }

  private:
    Nanos read_until_ = 0;
    Nanos drained_at_ = 0;
    Nanos mark_ = 0;
    std::uint64_t polled_at_mark_ = 0;
};

}  // namespace uct_ud
