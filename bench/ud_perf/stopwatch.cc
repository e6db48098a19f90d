#include "stopwatch.h"

#include <cmath>
#include <numeric>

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

std::uint64_t Stopwatch::percentile(double fraction) const {
    const std::uint64_t laps = std::reduce(buckets_.begin(), buckets_.end());
    if (laps == 0) return 0;
    const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(laps)));
    std::size_t bucket = 0;
    for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
    const std::size_t shift = std::max<std::size_t>(bucket >> kPrecisionBits, 1) - 1;
    const std::uint64_t first = (bucket - (shift << kPrecisionBits)) << shift;
    return std::clamp(first + ((std::uint64_t{1} << shift) / 2), least_, most_);
}

Timing Stopwatch::stop(std::uint64_t units) const {
    const std::uint64_t ticks = std::max<std::uint64_t>(read_ticks() - start_ticks_, 1);
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start_time_;
    const double us_per_tick = elapsed.count() / static_cast<double>(ticks);
    const double total_us = us_per_tick * static_cast<double>(ticks - skipped_ticks_);
    const auto to_us = [&](std::uint64_t sample) {
        return us_per_tick * static_cast<double>(sample) / (1U << kFractionBits);
    };
    return {.seconds = total_us / 1e6,
            .mean_us = total_us / static_cast<double>(units),
            .min_us = to_us(std::min(least_, most_)),
            .p50_us = to_us(percentile(0.5)),
            .p90_us = to_us(percentile(0.9)),
            .p99_us = to_us(percentile(0.99)),
            .p999_us = to_us(percentile(0.999)),
            .max_us = to_us(most_)};
}

}  // namespace ud_perf
