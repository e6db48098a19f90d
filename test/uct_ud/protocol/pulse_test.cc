#include "uct_ud/protocol/pulse.h"

#include <gtest/gtest.h>

namespace uct_ud {
namespace {

class PulseTest : public testing::Test {
  protected:
    PulseTest() { EXPECT_FALSE(visit(1, true, 1, true)); }

    bool visit(std::uint32_t sent, bool peer_owes, std::uint32_t received, bool we_owe) {
        return pulse.skips_service({Psn{sent}, peer_owes}, {Psn{received}, we_owe});
    }

    Pulse pulse;
};

TEST_F(PulseTest, AFlowWhoseAcksMoveIsServicedEveryFourthVisit) {
    for (std::uint32_t ack = 2; ack < 20; ++ack) {
        EXPECT_EQ(visit(ack, true, ack, true), ack % 4 != 1) << ack;
    }
}

TEST_F(PulseTest, ADirectionThatOwesAndStandsStillIsServiced) {
    EXPECT_FALSE(visit(1, true, 2, false));
    EXPECT_FALSE(visit(2, false, 2, true));
}

TEST_F(PulseTest, OneWayTrafficIsEnoughButNoneIsNot) {
    EXPECT_TRUE(visit(2, true, 1, false));
    EXPECT_TRUE(visit(2, false, 2, true));
    EXPECT_FALSE(visit(2, false, 2, false));
}

}  // namespace
}  // namespace uct_ud
