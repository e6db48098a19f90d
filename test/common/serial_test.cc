#include "common/serial.h"

#include "common/property.h"

namespace uct_ud {
namespace {

TEST(SerialNumbers, CompareByDistanceAcrossTheWrap) {
    expect_property([] {
        const Psn from = any_psn();
        const std::uint32_t steps = below32(1ULL << (1 + below(31)));
        const Psn to = from.plus(steps);
        RC_ASSERT(to.ahead_of(from) == steps);
        RC_ASSERT(to.since(from) == static_cast<std::int32_t>(steps));
        RC_ASSERT(from.since(to) == -static_cast<std::int32_t>(steps));
        RC_ASSERT(from.before(to) == (steps > 0));
        RC_ASSERT(!to.before(from));
    });
}

}  // namespace
}  // namespace uct_ud
