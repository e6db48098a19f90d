// How often the connections of an interface have lost packets of late.
#pragma once

#include <array>
#include <cstdint>

namespace uct_ud {

/// `traffic` counts the packets that the interface has sent and received so far.
class RecentLoss {
  public:
    void on_loss(std::uint64_t traffic) noexcept { losses_at_[count_++ % kRemembered] = traffic; }

    /// The mean number of packets from one loss to the next. It grows while there is none.
    [[nodiscard]] std::uint64_t spacing(std::uint64_t traffic) const noexcept {
        if (count_ < kRemembered) return UINT64_MAX;
        return (traffic - losses_at_[count_ % kRemembered]) / kRemembered;
    }

  private:
    static constexpr std::uint64_t kRemembered = 4;

    std::array<std::uint64_t, kRemembered> losses_at_{};
    std::uint64_t count_ = 0;
};

}  // namespace uct_ud
