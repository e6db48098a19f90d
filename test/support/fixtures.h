// The rig as GoogleTest fixtures.
#pragma once

#include <gtest/gtest.h>

#include "support/rig.h"

namespace uct_ud::test {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

void PrintTo(Medium medium, std::ostream* out);

/// Runs on each datapath; see UCTUD_ON_EVERY_DATAPATH. Verbs is skipped unless TEST_VERBS_DEVICE
/// is set, or fails then if TEST_REQUIRE_VERBS is.
class DatapathTest : public testing::TestWithParam<Medium>, public Rig {
  protected:
    DatapathTest() : Rig{GetParam()} {}
    void SetUp() override;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a type
#define UCTUD_ON_EVERY_DATAPATH(Suite)                                                             \
    using Suite = DatapathTest;                                                                    \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Medium::kSim, Medium::kUdp, Medium::kVerbs), \
                             testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)

/// Runs on the simulated network, and sees and steers its packets.
class WireTest : public testing::Test, public Rig {
  protected:
    using Fate = sim::Fate;
    using Packet = sim::Packet;
    using Type = wire::Type;

    /// From now on every packet is logged in `seen`, which starts empty, and given to `rule`.
    void watch(sim::Network::Hook rule = {});
    /// The same, with `fate` for the next `count` packets of this type from `from`.
    void watch(Fate fate, const Node& from, Type type, unsigned count = 1);
    /// Puts packets that mean nothing into the receive queue of `to`.
    void send_junk(const Node& from, const Node& to, int count);
    /// Those of `seen`.
    [[nodiscard]] std::vector<Packet> sent(const Node& from, Type type) const;

    std::vector<Packet> seen;
};

inline bool contains(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
}

}  // namespace uct_ud::test
