// Two hosts with two equal, slow links between them.
#pragma once

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "datapath/udp/hosts.h"

namespace uct_ud::test {

/// The parameter is the link that is lost.
class TwoLinksTest : public testing::TestWithParam<std::size_t> {
  protected:
    static constexpr std::size_t kSize = 8U << 20U;

    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
        here.emplace();
        there.emplace();
        for (const std::string n : {"0", "1"}) {
            TestHost::join({*here, "eth" + n, "10." + n + ".0.1/24"},
                           {*there, "eth" + n, "10." + n + ".0.2/24"});
            try {
                here->run("tc qdisc add dev eth" + n +
                          " root tbf rate 100mbit burst 128k latency 20ms");
            } catch (const std::runtime_error&) {
                GTEST_SKIP() << "this needs tbf";
            }
        }
    }

    /// `transfer` moves kSize bytes from `here`, and calls its argument now and then meanwhile.
    void expect_both_used_and_neither_needed(auto transfer) const {
        // A new connection may take half a second to settle on both links.
        std::size_t lesser = 0;
        for (int round = 0; round < 3 && lesser <= kSize / 4; ++round) {
            const std::array before{sent(0), sent(1)};
            transfer([] {});
            lesser = std::min(sent(0) - before[0], sent(1) - before[1]);
        }
        EXPECT_GT(lesser, kSize / 4);
        const std::size_t limit = sent(GetParam()) + kSize / 8;
        bool is_cut = false;
        transfer([&] {
            if (is_cut || sent(GetParam()) < limit) return;
            here->run("ip link set eth" + std::to_string(GetParam()) + " down");
            is_cut = true;
        });
        EXPECT_TRUE(is_cut);
    }

    /// The bytes that have left `here` on a link.
    [[nodiscard]] std::size_t sent(std::size_t link) const {
        std::ifstream table = here->call([] { return std::ifstream{"/proc/thread-self/net/dev"}; });
        for (std::string word; table >> word && word != "eth" + std::to_string(link) + ":";)
            continue;
        std::size_t bytes = 0;
        for (int column = 0; column < 9; ++column) table >> bytes;
        return bytes;
    }

    std::optional<TestHost> here, there;
};

}  // namespace uct_ud::test
