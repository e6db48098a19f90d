// When to ask a peer again, and when to give it up.
#pragma once

#include <cstdint>

#include "common/clock.h"

namespace uct_ud {

/// Events are only noted, and get their time at the next update(), so they need no clock.
class Liveness {
  public:
    enum class Wait : std::uint8_t {
        kNothing,
        kApplication,  ///< The peer may take any time, as long as it lives.
        kAnswer,       ///< The peer owes a packet.
    };
    enum class Verdict : std::uint8_t {
        kFine,
        kAskAgain,
        kSilent,     ///< Nothing came for the peer timeout.
        kBlackHole,  ///< It answers probes, yet no data has reached it for the peer timeout.
    };

    void on_heard() noexcept { heard_ = true; }
    /// What we waited for has happened, at least in part.
    void on_progress() noexcept { progressed_ = true; }
    /// An answer showed that data is missing, though the peer has room for it.
    void on_futile_answer() noexcept {
        ++futile_answers_;
        answered_ = true;
    }

    /// The first kAskAgain of a new wait comes `probe_timeout` after the peer's `answer_due`.
    /// Packets that arrived after `read_until` may still be in our own receive queue.
    [[nodiscard]] Verdict update(Wait wait, Nanos now, Nanos read_until, Nanos answer_due,
                                 Nanos probe_timeout, Nanos peer_timeout) noexcept;
    /// When to call update() again, or kNever.
    [[nodiscard]] Nanos deadline() const noexcept { return deadline_; }
    [[nodiscard]] Nanos silent_since() const noexcept { return silent_since_; }
    /// When what we wait for last came any nearer.
    [[nodiscard]] Nanos stalled_since() const noexcept { return stalled_since_; }
    /// How often this wait has asked again.
    [[nodiscard]] std::uint32_t retries() const noexcept { return retries_; }
    /// How many of those have come since the peer was last heard.
    [[nodiscard]] std::uint32_t silent_asks() const noexcept { return silent_asks_; }

  private:
    bool heard_ = false;
    bool progressed_ = false;
    bool answered_ = false;
    Wait wait_ = Wait::kNothing;
    std::uint32_t retries_ = 0;
    std::uint32_t silent_asks_ = 0;
    std::uint32_t futile_answers_ = 0;
    Nanos deadline_ = kNever;
    Nanos interval_ = 0;
    Nanos ask_at_ = 0;
    Nanos silent_since_ = 0;
    Nanos stalled_since_ = 0;
};

}  // namespace uct_ud
