#include "stopwatch.h"

#include <algorithm>

namespace ud_perf {

void Stopwatch::start() {
    start_time_ = std::chrono::steady_clock::now();
    start_ticks_ = lap_start_ = read_ticks();
}

void Stopwatch::skip_lap() {
    const std::uint64_t now = read_ticks();
    skipped_ticks_ += now - lap_start_;
    lap_start_ = now;
}

Timing Stopwatch::stop(std::uint64_t units, std::optional<std::uint64_t> sum) const {
    const std::uint64_t ticks = std::max<std::uint64_t>(read_ticks() - start_ticks_, 1);
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start_time_;
    const double us_per_tick = elapsed.count() / static_cast<double>(ticks);
    const double total_us = us_per_tick * static_cast<double>(ticks - skipped_ticks_);
    const auto to_us = [&](std::uint64_t sample) {
        return us_per_tick * static_cast<double>(sample) / (1U << kFractionBits);
    };
    return {.seconds = total_us / 1e6,
            .mean_us = (sum ? us_per_tick * static_cast<double>(*sum) : total_us) /
                       static_cast<double>(units),
            .min_us = to_us(laps_.least()),
            .p50_us = to_us(laps_.percentile(0.5)),
            .p90_us = to_us(laps_.percentile(0.9)),
            .p99_us = to_us(laps_.percentile(0.99)),
            .p999_us = to_us(laps_.percentile(0.999)),
            .max_us = to_us(laps_.most())};
}

}  // namespace ud_perf
