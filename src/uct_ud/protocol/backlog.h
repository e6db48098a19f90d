// How far behind an interface is with its own receive queue.
#pragma once

#include <cstdint>

#include "common/clock.h"

namespace uct_ud {

/// It is told nothing per packet, so its time is only as fine as the calls of update().
/// `drained_at` is any time that changes when a poll empties the queue.
class Backlog {
  public:
    /// A poll has left packets in the queue.
    void on_full_poll(Nanos drained_at) noexcept { behind_since_ = drained_at; }

    /// `polled` counts all datagrams so far, and the queue holds at most `capacity`.
    void update(Nanos now, Nanos drained_at, std::uint64_t polled,
                std::uint32_t capacity) noexcept {
        const bool behind = drained_at == behind_since_;
        if (behind && polled - polled_at_mark_ < capacity) return;
        read_until_ = behind ? mark_ : now;
        mark_ = now;
        polled_at_mark_ = polled;
    }

    /// The packets that arrived before this time have been polled.
    [[nodiscard]] Nanos read_until() const noexcept { return read_until_; }

  private:
    Nanos read_until_ = 0;
    Nanos behind_since_ = kNever;
    Nanos mark_ = 0;
    std::uint64_t polled_at_mark_ = 0;
};

}  // namespace uct_ud
