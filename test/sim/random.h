// Random numbers that are the same on every platform.
#pragma once

#include <cstdint>

namespace uct_ud::sim {

/// SplitMix64.
class Random {
  public:
    explicit Random(std::uint64_t seed) noexcept : state_{seed} {}

    std::uint64_t next() noexcept {
        std::uint64_t value = state_ += 0x9e37'79b9'7f4a'7c15;
        value = (value ^ value >> 30U) * 0xbf58'476d'1ce4'e5b9;
        value = (value ^ value >> 27U) * 0x94d0'49bb'1331'11eb;
        return value ^ value >> 31U;
    }
    /// From 0 to `limit` - 1; 0 if `limit` is not positive.
    template <class Integer>
    Integer below(Integer limit) noexcept {
        return limit > 0 ? static_cast<Integer>(next() % static_cast<std::uint64_t>(limit)) : 0;
    }
    /// From 0 to just below 1.
    double unit() noexcept { return static_cast<double>(next() >> 11U) * 0x1p-53; }
    /// Draws nothing if `probability` is 0.
    bool chance(double probability) noexcept { return probability > 0 && unit() < probability; }

  private:
    std::uint64_t state_;
};

}  // namespace uct_ud::sim
