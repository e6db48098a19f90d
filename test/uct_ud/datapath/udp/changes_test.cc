// Addresses that come, go and change while interfaces are open.
#include "datapath/port.h"
#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

class Moves : public ServicesTest {
  protected:
    void SetUp() override {
        ServicesTest::SetUp();
        if (IsSkipped()) return;
        moving = &add_host();
        fixed = &add_host();
        join(*moving, *fixed, "eth0", 0);
    }
    void move() const {
        moving->run("ip address flush dev eth0 scope global; ip address add 10.0.0.77/24 dev eth0");
    }
    bool comes_to_tell(const Service& service, const std::string& ip) {
        return run_until([&] { return mentions(service.address().to_string(), {ip + ":"}); });
    }

    const TestHost* moving = nullptr;
    const TestHost* fixed = nullptr;
};

/// The parameter is Config::device.
class Changes : public Moves, public testing::WithParamInterface<const char*> {
  protected:
    Service& open_moving() { return open(*moving, {.device = GetParam()}); }
};

constexpr std::array kNamings{"Unnamed", "Card", "Subnet"};
INSTANTIATE_TEST_SUITE_P(, Changes, testing::Values("", "eth0", "10.0.0.0/23"),
                         [](const auto& each) { return kNamings[each.index]; });

TEST_P(Changes, AnIdleServerCanBeDialedAtItsNewAddress) {
    open_moving().listen();
    move();
    EXPECT_TRUE(echoes(open(*fixed).dial("10.0.0.77:7000")));
    EXPECT_TRUE(echoes(open(*moving).dial("10.0.0.77:7000")));
}

TEST_P(Changes, AClientDialsFromItsNewAddressAndTellsIt) {
    open(*fixed).listen();
    Service& client = open_moving();
    const Address before = client.address();
    move();
    EXPECT_TRUE(echoes(client.dial("10.0.0.2:7000")));
    ASSERT_TRUE(comes_to_tell(client, "10.0.0.77"));
    EXPECT_EQ(client.address().iface_id(), before.iface_id());
    EXPECT_TRUE(echoes(open(*fixed).connect(client.address())));
}

TEST_P(Changes, ATransferFollowsItsSender) {
    Service& server = open(*fixed).listen();
    Endpoint& endpoint = open_moving().dial("10.0.0.2:7000");
    moving->run("tc qdisc add dev eth0 root tbf rate 200mbit burst 128k latency 20ms");
    ASSERT_TRUE(echoes(endpoint));
    ASSERT_TRUE(start_transfer(endpoint, 4));
    ASSERT_TRUE(run_until([&] { return moving->bytes_sent("eth0") > kMegabyte; }));
    move();
    EXPECT_TRUE(finish_transfer(endpoint, server));
    EXPECT_TRUE(echoes(*server.last_asker));
}

TEST_P(Changes, AConnectionWithinTheHostGoesOn) {
    Service& one = open_moving();
    Service& other = open_moving();
    Endpoint& endpoint = one.connect(other.address());
    ASSERT_TRUE(echoes(endpoint));
    move();
    EXPECT_TRUE(echoes(endpoint));
    ASSERT_TRUE(comes_to_tell(one, "10.0.0.77"));
    EXPECT_TRUE(echoes(other.connect(one.address())));
}

TEST_F(Moves, ANetworkThatComesLateServesBothWays) {
    moving->run("echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; ip address flush dev eth0");
    Service& server = open(*moving).listen();
    Service& client = open(*moving);
    ASSERT_TRUE(mentions(server.address().to_string(), {"127.0.0.1"}));
    move();
    Service& other = open(*fixed).listen();
    EXPECT_TRUE(transfers(other.dial("10.0.0.77:7000"), server, 1));
    EXPECT_TRUE(transfers(client.dial("10.0.0.2:7000"), other, 1));
    EXPECT_TRUE(comes_to_tell(server, "10.0.0.77"));
}

TEST_F(Moves, AServerThatHasMovedIsDialedByLoopback) {
    open(*moving).listen();
    move();
    EXPECT_TRUE(echoes(open(*moving).dial("127.0.0.1:7000")));
}

TEST_F(Moves, AConnectionOutlivesItsCardByOneThatCameLater) {
    TestHost::join({*moving, "eth1", ""}, {*fixed, "eth1", "10.1.0.2/24"});
    Service& server = open(*fixed).listen();
    Endpoint& endpoint = open(*moving).dial("10.0.0.2:7000");
    ASSERT_TRUE(echoes(endpoint));
    moving->run("ip address add 10.1.0.1/24 dev eth1; ip link delete eth0");
    EXPECT_TRUE(transfers(endpoint, server, 1));
}

// A new version has the links to every peer planned and tested again.
TEST_F(Moves, AContainerThatStartsIsNoNewsForPeersButARouteIs) {
    const Port port = moving->call([] { return Port{udp_config("")}; });
    const auto version = [&] { return moving->call([&] { return port->cards(0)->version; }); };
    const std::uint32_t first = version();
    TestHost::join({*moving, "docker0", "172.17.0.1/16"}, {add_host(), "eth0", ""});
    const DeviceAddress bridge{.host = from_ipv4("\xac\x11\0\1")};
    ASSERT_TRUE(run_until([&] { return version() != first || port->is_this_host(bridge); }));
    EXPECT_EQ(version(), first);
    moving->run("ip route add 10.5.0.0/16 via 10.0.0.2");
    EXPECT_TRUE(run_until([&] { return version() != first; }));
}

}  // namespace
}  // namespace uct_ud::test
