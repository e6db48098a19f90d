// Hosts that are joined by several cables.
#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

class Rails : public ServicesTest {
  protected:
    void SetUp() override {
        ServicesTest::SetUp();
        if (IsSkipped()) return;
        near = &add_host();
        far = &add_host();
    }
    void lay(int cables) const {
        for (int n = 0; n < cables; ++n) {
            join(*near, *far, card(n), n);
            near->run("tc qdisc add dev " + card(n) +
                      " root tbf rate 200mbit burst 128k latency 20ms");
        }
    }
    /// It tells no speed, so it counts as slower than a veth. Its cable is passed over.
    void lay_tunnel() const {
        join(*near, *far, "virbr0", 8);
        for (const auto& [host, ends] : {std::pair{near, "us=1 them=2"}, {far, "us=2 them=1"}}) {
            host->run(
                std::string{ends} +
                "; ip link add tunnel mtu 1400 type vxlan id 1 dstport 4789 remote 10.8.0.$them; "
                "ip address add 10.9.0.$us/24 dev tunnel; ip link set tunnel up");
        }
    }
    void connect(const Config& config = {}) {
        server = &open(*far, config).listen();
        client = &open(*near, config);
        endpoint = &client->dial("10.0.0.2:7000");
        ASSERT_TRUE(echoes(*endpoint));
    }
    static std::string card(int n) { return "eth" + std::to_string(n); }

    /// The part of a further transfer that this card carries.
    double share_of(const std::string& name) {
        constexpr std::size_t kMegabytes = 2;
        const std::uint64_t before = near->bytes_sent(name);
        EXPECT_TRUE(transfers(*endpoint, *server, kMegabytes));
        return static_cast<double>(near->bytes_sent(name) - before) / (kMegabytes * kMegabyte);
    }
    /// Whether that part comes to lie within these bounds.
    bool settles(const std::string& name, double least, double most) {
        return run_until([&] {
            const double share = share_of(name);
            return HasFailure() || (share >= least && share <= most);
        });
    }

    const TestHost* near = nullptr;
    const TestHost* far = nullptr;
    Service* client = nullptr;
    Service* server = nullptr;
    Endpoint* endpoint = nullptr;
};

TEST_F(Rails, OneTransferTakesTwoOfThreeEqualCards) {
    lay(3);
    connect();
    ASSERT_TRUE(transfers(*endpoint, *server, 8));
    EXPECT_GT(near->bytes_sent("eth0"), 2 * kMegabyte);
    EXPECT_GT(near->bytes_sent("eth1"), 2 * kMegabyte);
    EXPECT_LT(near->bytes_sent("eth2"), kMegabyte / 8);
}

TEST_F(Rails, TheSettingAsksForMoreOrFewer) {
    lay(3);
    connect({.rails = 1});
    ASSERT_TRUE(transfers(*endpoint, *server, 2));
    EXPECT_LT(near->bytes_sent("eth1") + near->bytes_sent("eth2"), kMegabyte / 8);

    Endpoint& wide = open(*near, {.rails = 3}).dial("10.0.0.2:7000");
    ASSERT_TRUE(transfers(wide, *server, 9));
    EXPECT_GT(near->bytes_sent("eth1"), kMegabyte);
    EXPECT_GT(near->bytes_sent("eth2"), kMegabyte);
}

TEST_F(Rails, AListNamesTheCards) {
    lay(3);
    connect({.device = "eth0, 10.2.0.0/16"});
    ASSERT_TRUE(transfers(*endpoint, *server, 8));
    EXPECT_GT(near->bytes_sent("eth0"), 2 * kMegabyte);
    EXPECT_LT(near->bytes_sent("eth1"), 10'000U);
    EXPECT_GT(near->bytes_sent("eth2"), 2 * kMegabyte);
}

TEST_F(Rails, OneThatLosesHeavilyIsLeftAndTakenBack) {
    lay(2);
    connect();
    far->filter("iifname eth0 numgen inc mod 10 < 3 drop");
    EXPECT_TRUE(settles("eth0", 0, 0.01));
    EXPECT_TRUE(mentions(client->log(), {"the link to udp 10.0.0.2", "fails"}));
    far->clear_filter();
    EXPECT_TRUE(settles("eth0", 0.25, 0.75));
    EXPECT_GE(client->iface->stats().link_moves, 2U);
}

TEST_F(Rails, ACardWithASmallerMtuIsASpare) {
    lay(2);
    for (const TestHost* host : {near, far}) host->run("ip link set eth0 mtu 9000");
    connect();
    ASSERT_TRUE(transfers(*endpoint, *server, 4));
    EXPECT_EQ(client->iface->stats().device_errors, 0U);
    const std::vector<DeviceInfo> devices = must(near->call([] { return list_devices(); }));
    EXPECT_TRUE(mentions(std::ranges::find(devices, "10.1.0.1", &DeviceInfo::name)->note,
                         {"a spare, as its MTU is smaller"}));
    far->run("ip link set eth0 down");
    EXPECT_GT(share_of("eth1"), 1);
}

TEST_F(Rails, ASlowerCardIsASpareThatServesDuringAFlap) {
    try {
        lay_tunnel();
    } catch (const std::runtime_error& failure) {
        GTEST_SKIP() << "this needs VXLAN: " << failure.what();
    }
    lay(1);
    connect();
    ASSERT_TRUE(transfers(*endpoint, *server, 4));
    EXPECT_LT(near->bytes_sent("tunnel"), 20'000U);
    far->run("ip link set eth0 down");
    EXPECT_GT(share_of("tunnel"), 1);
    far->run("ip link set eth0 up");
    EXPECT_TRUE(settles("tunnel", 0, 0.01));
}

struct Fault {
    const char* name;
    bool is_near;
    const char* begin;  ///< These two are scripts, for the card $card.
    const char* end;
};
void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

class LostRail : public Rails, public testing::WithParamInterface<std::tuple<Fault, int>> {};

TEST_P(LostRail, CostsATransferNothingAndIsUsedAgain) {
    const auto& [fault, lost] = GetParam();
    const TestHost& host = fault.is_near ? *near : *far;
    lay(2);
    connect();
    ASSERT_TRUE(start_transfer(*endpoint, 8));
    ASSERT_TRUE(run_until([&] { return near->bytes_sent(card(lost)) > kMegabyte; }));
    host.run("card=" + card(lost) + "; " + fault.begin);
    ASSERT_TRUE(finish_transfer(*endpoint, *server));
    EXPECT_TRUE(echoes(*server->last_asker));
    host.run("card=" + card(lost) + "; " + fault.end);
    EXPECT_TRUE(settles(card(lost), 0.25, 0.75));
}

constexpr Fault kDown{"Down", true, "ip link set $card down", "ip link set $card up"};
constexpr Fault kUnplugged{"Unplugged", false, kDown.begin, kDown.end};
constexpr Fault kSilent{"Silent", false,
                        "nft \"table inet cut { chain in { type filter hook input priority 0; "
                        "iifname $card drop; }; }\"",
                        "nft delete table inet cut"};
INSTANTIATE_TEST_SUITE_P(, LostRail,
                         testing::Values(std::tuple{kDown, 0}, std::tuple{kUnplugged, 1},
                                         std::tuple{kSilent, 0}, std::tuple{kSilent, 1}),
                         [](const auto& each) {
                             return std::get<0>(each.param).name +
                                    std::to_string(std::get<1>(each.param));
                         });

}  // namespace
}  // namespace uct_ud::test
