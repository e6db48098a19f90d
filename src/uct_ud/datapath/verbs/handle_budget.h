// How many address handles an interface may spend on paths other than the first to each host.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/clock.h"

namespace uct_ud::verbs {

/// Other processes draw on the device's limit too, and first paths come before all further ones.
class HandleBudget {
  public:
    explicit HandleBudget(int max_ah) noexcept
        : most_{static_cast<std::uint32_t>(std::clamp(max_ah / kPartOfDevice, 0, kMost))} {}

    [[nodiscard]] std::uint32_t most() const noexcept { return most_; }

    /// Half is kept for the lowest paths, so that late hosts still get a way round a fault.
    [[nodiscard]] bool take(std::uint32_t path) noexcept {
        if (taken_ >= (path < kLowPaths ? allowed_ : allowed_ / 2)) return false;
        ++taken_;
        return true;
    }
    void give_back() noexcept { --taken_; }

    /// The device has no more handles, so for a while we do with half of those that we have.
    void on_shortage(std::uint64_t now) noexcept {
        allowed_ = std::min(allowed_, taken_ / 2);
        short_until_ = now + kShortage;
    }
    [[nodiscard]] bool is_overdrawn() const noexcept { return taken_ > allowed_; }
    [[nodiscard]] bool is_cut() const noexcept { return allowed_ < most_; }
    void recover(std::uint64_t now) noexcept {
        if (now >= short_until_) allowed_ = most_;
    }

  private:
    static constexpr int kPartOfDevice = 8;
    static constexpr int kMost = 16384;
    static constexpr std::uint32_t kLowPaths = 8;
    static constexpr std::uint64_t kShortage = 10 * kSecond;

    std::uint32_t most_;
    std::uint32_t allowed_ = most_;
    std::uint32_t taken_ = 0;
    std::uint64_t short_until_ = 0;
};

}  // namespace uct_ud::verbs
