// Programs of UCX and of libfabric, unmodified, across routers that hash flows over four cables.
#include <chrono>
#include <future>

#include "datapath/udp/four_cables.h"

namespace uct_ud::test {
namespace {

class EcmpPrograms : public FourCablesTest {
  protected:
    /// The server runs `command`, and listens on `tcp_port`. The client runs it with the server's
    /// address, and must send 40 MiB. The fullest cable dies in the middle of that.
    void expect_every_cable_used_and_none_needed(const std::string& plugin,
                                                 const std::string& program,
                                                 const std::string& command, int tcp_port) {
        if (plugin.empty() || !succeeds(net->client, "command -v " + program)) {
            GTEST_SKIP() << "this needs " << program << ", and our plugin for it";
        }
        slow_cables();
        const std::string bounded =
            "timeout -k 1 60 env UCTUD_DATAPATH=udp " + command + (GetParam() == 6 ? " -6" : "");
        auto server =
            std::async(std::launch::async, [&] { return succeeds(net->server, bounded); });
        while (!has_ended(server) &&
               !succeeds(net->server, "ss -Hltn | grep -q :" + std::to_string(tcp_port))) {
        }
        auto client = std::async(
            std::launch::async, [&] { return succeeds(net->client, bounded + " " + server_ip()); });
        while (!has_ended(client) && sum_of(loads()) < kBeforeTheCut) continue;
        const Loads before = loads();
        cut_fullest(before);
        EXPECT_GE(sum_of(before), kBeforeTheCut);
        expect_spread(before);
        EXPECT_TRUE(client.get());
        EXPECT_TRUE(server.get());
    }

  private:
    static constexpr std::uint64_t kBeforeTheCut = 24 << 20;

    /// Prints its output only if it fails.
    static bool succeeds(const TestHost& host, const std::string& command) try {
        host.run("said=$(" + command + " 2>&1) || { printf %s \"$said\"; exit 1; }");
        return true;
    } catch (const std::runtime_error&) {
        return false;
    }
    static bool has_ended(const std::future<bool>& program) {
        return program.wait_for(std::chrono::milliseconds{10}) == std::future_status::ready;
    }
};

TEST_P(EcmpPrograms, UcxUsesEveryCableAndOutlivesTheFullest) {
    expect_every_cable_used_and_none_needed(COMPONENT_FILE, "ucx_perftest",
                                            "UCX_TLS=uctud,self LD_PRELOAD='" COMPONENT_FILE
                                            "' ucx_perftest -p 7000 -t tag_bw -s 4194304 -n 9 -w 1",
                                            7000);
}

TEST_P(EcmpPrograms, TheProviderUsesEveryCableAndOutlivesTheFullest) {
    expect_every_cable_used_and_none_needed(PROVIDER_DIRECTORY, "fi_pingpong",
                                            "FI_PROVIDER_PATH='" PROVIDER_DIRECTORY
                                            "' fi_pingpong -p uctud -e rdm -S 4194304 -I 10",
                                            47592);
}

INSTANTIATE_TEST_SUITE_P(Ip, EcmpPrograms, testing::Values(4, 6),
                         testing::PrintToStringParamName{});

}  // namespace
}  // namespace uct_ud::test
