// Times a run and its laps.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <limits>
#include <vector>

#include "messages.h"

namespace ud_perf {

/// Laps are read from the CPU's cycle counter into a histogram with buckets under 1% wide. The
/// whole run is also read from the system's clock, which gives the counter's rate.
class Stopwatch {
  public:
    void start();
    /// Ends a lap that covered `units` of whatever is timed, and starts the next.
    void lap(std::uint64_t units) {
        const std::uint64_t now = read_ticks();
        const std::uint64_t ticks = now > lap_start_ ? now - lap_start_ : 0;
        const std::uint64_t sample = (ticks << kFractionBits) / units;
        lap_start_ = now;
        least_ = std::min(least_, sample);
        most_ = std::max(most_, sample);
        ++buckets_[bucket_of(sample)];
    }
    /// Leaves the time since the last lap out of the result.
    void skip_lap();
    /// The mean is the whole time over `units`.
    [[nodiscard]] Timing stop(std::uint64_t units) const;

  private:
    static constexpr unsigned kFractionBits = 8;
    static constexpr unsigned kPrecisionBits = 7;

    static std::uint64_t read_ticks() {
#if defined(__x86_64__)
        return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
        std::uint64_t ticks = 0;
        asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
#else
        return static_cast<std::uint64_t>(
            std::chrono::steady_clock::now().time_since_epoch().count());
#endif
    }
    static std::size_t bucket_of(std::uint64_t sample) {
        const auto shift = static_cast<std::size_t>(std::bit_width(sample >> (kPrecisionBits + 1)));
        return (shift << kPrecisionBits) + (sample >> shift);
    }
    [[nodiscard]] std::uint64_t percentile(double fraction) const;

    std::vector<std::uint64_t> buckets_ = std::vector<std::uint64_t>(64U << kPrecisionBits);
    std::uint64_t least_ = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t most_ = 0;
    std::uint64_t start_ticks_ = 0;
    std::uint64_t lap_start_ = 0;
    std::uint64_t skipped_ticks_ = 0;
    std::chrono::steady_clock::time_point start_time_;
};

}  // namespace ud_perf
