// Percentiles of any number of samples in fixed memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

namespace ud_perf {

/// Each power of two has 128 buckets, so a percentile is within 1% of the true one.
class Histogram {
  public:
    void add(std::uint64_t sample) {
        least_ = std::min(least_, sample);
        most_ = std::max(most_, sample);
        const auto shift = static_cast<std::size_t>(std::bit_width(sample >> (kBits + 1)));
        ++buckets_[(shift << kBits) + (sample >> shift)];
    }

    /// These are 0 while there is no sample.
    [[nodiscard]] std::uint64_t least() const { return std::min(least_, most_); }
    [[nodiscard]] std::uint64_t most() const { return most_; }
    /// The smallest value that `fraction` of the samples do not exceed.
    [[nodiscard]] std::uint64_t percentile(double fraction) const {
        const auto count = static_cast<double>(std::reduce(buckets_.begin(), buckets_.end()));
        const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * count));
        std::size_t bucket = 0;
        for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
        const std::size_t shift = std::max<std::size_t>(bucket >> kBits, 1) - 1;
        const std::uint64_t first = (bucket - (shift << kBits)) << shift;
        return std::clamp(first + ((std::uint64_t{1} << shift) / 2), least(), most());
    }

  private:
    static constexpr unsigned kBits = 7;

    std::vector<std::uint64_t> buckets_ = std::vector<std::uint64_t>(64U << kBits);
    std::uint64_t least_ = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t most_ = 0;
};

}  // namespace ud_perf
