#include "uct_ud/protocol/ping_schedule.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

TEST(PingSchedule, AnIdleLinkOutlivesAFirewallThatForgetsAfter20sThoughThreePingsAreLost) {
    PingSchedule schedule{0};
    Nanos passed_at = 0;
    for (int round = 1; round <= 400; ++round) {
        const Nanos now = schedule.due(true, false);
        ASSERT_LT(now - passed_at, 20 * kSecond);
        ASSERT_GE(now - passed_at, 10 * kSecond);
        static_cast<void>(schedule.begin(now, false));
        if (round % 4 == 0) schedule.on_answer(passed_at = now);
    }
}

TEST(PingSchedule, APeerThatAnswersNothingIsLeftAlone) {
    PingSchedule schedule{0};
    for (int round = 0; schedule.due(true, false) != kNever; ++round) {
        ASSERT_LT(round, 20);
        static_cast<void>(schedule.begin(schedule.due(true, false), false));
    }
}

}  // namespace
}  // namespace uct_ud
