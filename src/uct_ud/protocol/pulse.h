// Whether a deferred flow is getting on by itself.
#pragma once

#include <cstdint>
#include <utility>

#include "uct_ud/wire/format.h"

namespace uct_ud {

/// A flow whose acks keep moving needs neither an ACK nor a timer, so most of its rounds can do
/// without a service. This is small enough to lie among the fields that every message touches.
class Pulse {
  public:
    static constexpr std::uint8_t kMostSkipped = 3;

    /// One direction: its latest ack, and whether a further one is owed.
    struct Direction {
        Psn ack;
        bool owed = false;
    };

    /// For a visit of a round. Returns whether its service can be left out.
    [[nodiscard]] bool skips_service(Direction sent, Direction received) noexcept {
        const bool sent_moved = moves(sent_, sent.ack);
        const bool received_moved = moves(received_, received.ack);
        const bool lively = (sent_moved || received_moved) && (sent_moved || !sent.owed) &&
                            (received_moved || !received.owed);
        skipped_ = lively && skipped_ < kMostSkipped ? skipped_ + 1 : 0;
        return skipped_ > 0;
    }

  private:
    /// A whole turn of the mark looks like a standstill, which only costs a service.
    static bool moves(std::uint16_t& mark, Psn ack) noexcept {
        const auto low = static_cast<std::uint16_t>(ack.raw());
        return std::exchange(mark, low) != low;
    }

    std::uint16_t sent_ = 0;
    std::uint16_t received_ = 0;
    std::uint8_t skipped_ = kMostSkipped;  ///< So that the first visit sets the marks.
};

}  // namespace uct_ud
