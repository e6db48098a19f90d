// Times a run and its laps.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "histogram.h"
#include "messages.h"

namespace ud_perf {

/// Laps are read from the CPU's cycle counter. The whole run is also read from the system's clock,
/// which gives the counter's rate.
class Stopwatch {
  public:
    void start();
    /// Ends a lap that covered `units` of whatever is timed, and starts the next.
    void lap(std::uint64_t units) {
        const std::uint64_t now = read_ticks();
        const std::uint64_t ticks = now > lap_start_ ? now - lap_start_ : 0;
        laps_.add((ticks << kFractionBits) / units);
        lap_start_ = now;
    }
    /// Leaves the time since the last lap out of the result.
    void skip_lap();
    /// The mean is the whole time over `units`.
    [[nodiscard]] Timing stop(std::uint64_t units) const { return stop(units, {}); }

    /// In place of laps, spans that overlap: each from an earlier read_ticks() until now.
    void add_span(std::uint64_t start) {
        const std::uint64_t ticks = std::max(read_ticks(), start) - start;
        laps_.add(ticks << kFractionBits);
        span_ticks_ += ticks;
    }
    /// The mean is that of the `count` spans.
    [[nodiscard]] Timing stop_spans(std::uint64_t count) const { return stop(count, span_ticks_); }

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

  private:
    static constexpr unsigned kFractionBits = 8;

    [[nodiscard]] Timing stop(std::uint64_t units, std::optional<std::uint64_t> sum) const;

    Histogram laps_;
    std::uint64_t span_ticks_ = 0;
    std::uint64_t start_ticks_ = 0;
    std::uint64_t lap_start_ = 0;
    std::uint64_t skipped_ticks_ = 0;
    std::chrono::steady_clock::time_point start_time_;
};

}  // namespace ud_perf
