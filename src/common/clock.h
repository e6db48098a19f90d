// Time, as a count of nanoseconds, and where it comes from.
#pragma once

#include <cstdint>
#include <limits>

namespace uct_ud {

/// A duration, or a time since some origin.
using Nanos = std::int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

class Clock {
  public:
    virtual ~Clock() = default;
    /// Monotonic nanoseconds from any origin; may wrap.
    virtual std::uint64_t read() noexcept = 0;
    /// Lets about `duration` pass.
    virtual void sleep(Nanos duration) noexcept = 0;
};

class SystemClock final : public Clock {
  public:
    std::uint64_t read() noexcept override;
    void sleep(Nanos duration) noexcept override;
};

}  // namespace uct_ud
