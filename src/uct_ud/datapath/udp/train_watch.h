// Whether trains may go to an address: runs of datagrams that the kernel cuts from one buffer.
#pragma once

#include <algorithm>

#include "common/clock.h"

namespace uct_ud::udp {

/// Some drivers and filters take a train and lose it whole. So trains pause when nearly as many
/// datagrams are lost as have lately gone in them, and for twice as long each time.
class TrainWatch {
  public:
    [[nodiscard]] bool allows(Nanos now) const noexcept { return now >= paused_until_; }
    /// As the kernel can or cannot make them.
    void allow(bool allowed) noexcept { paused_until_ = allowed ? 0 : kNever; }

    void on_train(std::size_t datagrams, Nanos now) noexcept {
        fade(now);
        sent_ += datagrams;
        if (sent_ > kSurelyWork) pause_ = kFirstPause;
    }
    /// Returns whether a pause begins.
    bool on_loss(Nanos now) noexcept {
        fade(now);
        if (!allows(now) || 4 * ++lost_ < 3 * sent_ || sent_ < kFewest) return false;
        sent_ = lost_ = 0;
        paused_until_ = now + pause_;
        pause_ = std::min(2 * pause_, kLongestPause);
        return true;
    }

  private:
    static constexpr Nanos kHalfLife = 200 * kMillisecond;
    static constexpr Nanos kFirstPause = kSecond;
    static constexpr Nanos kLongestPause = 64 * kSecond;
    static constexpr std::size_t kFewest = 16;
    static constexpr std::size_t kSurelyWork = 2048;

    void fade(Nanos now) noexcept {
        if (now - faded_at_ < kHalfLife) return;
        const Nanos halvings = std::min<Nanos>((now - faded_at_) / kHalfLife, 31);
        sent_ >>= halvings;
        lost_ >>= halvings;
        faded_at_ = now;
    }

    Nanos paused_until_ = kNever;
    Nanos pause_ = kFirstPause;
    Nanos faded_at_ = 0;
    std::size_t sent_ = 0;
    std::size_t lost_ = 0;
};

}  // namespace uct_ud::udp
