#include "histogram.h"

#include <gtest/gtest.h>

namespace ud_perf {
namespace {

TEST(Histogram, IsZeroWhenEmpty) {
    const Histogram empty;
    EXPECT_EQ(empty.least(), 0U);
    EXPECT_EQ(empty.percentile(0.5), 0U);
    EXPECT_EQ(empty.most(), 0U);
}

TEST(Histogram, IsWithinOnePercentAtEveryMagnitude) {
    for (std::uint64_t step = 1; step < std::uint64_t{1} << 54U; step *= 3) {
        Histogram histogram;
        for (std::uint64_t i = 1000; i >= 1; --i) histogram.add(i * step);
        EXPECT_EQ(histogram.least(), step);
        EXPECT_EQ(histogram.most(), 1000 * step);
        for (const double fraction : {0.5, 0.9, 0.99, 0.999}) {
            const double exact = 1000 * fraction * static_cast<double>(step);
            EXPECT_NEAR(static_cast<double>(histogram.percentile(fraction)), exact, exact / 100);
        }
    }
}

TEST(Histogram, ShowsAnOutlierOnlyInTheTail) {
    Histogram histogram;
    for (int i = 0; i < 99; ++i) histogram.add(7);
    histogram.add(UINT64_MAX);
    EXPECT_EQ(histogram.percentile(0.99), 7U);
    EXPECT_GT(histogram.percentile(0.999), UINT64_MAX / 100 * 99);
}

}  // namespace
}  // namespace ud_perf
