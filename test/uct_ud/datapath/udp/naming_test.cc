// Which networks a connection takes when an address is dialed, or a device is named.
#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

class Naming : public ServicesTest {
  protected:
    void SetUp() override {
        ServicesTest::SetUp();
        if (IsSkipped()) return;
        near = &add_host();
        far = &add_host();
        join(*near, *far, "admin", 1);
        join(*near, *far, "store", 2);
        near->run("ip route add default via 10.1.0.2");
        far->run("ip route add default via 10.1.0.1");
    }

    /// Whether a datagram to that address of `to` gets into it.
    bool hears(const Service& to, const std::string& ip) {
        const auto malformed = [&] { return to.iface->stats().dropped_malformed; };
        const std::uint64_t before = malformed();
        near->run("bash -c 'echo >/dev/udp/" + ip + "/" + to.port() + "'");
        EXPECT_TRUE(echoes(open(*near).connect(to.address())));
        return malformed() > before;
    }

    const TestHost* near = nullptr;
    const TestHost* far = nullptr;
};

TEST_F(Naming, WhatWasDialedIsTriedFirst) {
    open(*far).listen();
    far->filter("iifname admin drop");
    Service& client = open(*near);
    ASSERT_TRUE(echoes(client.dial("10.2.0.2:7000")));
    EXPECT_EQ(client.iface->stats().link_moves, 0U);

    far->clear_filter();
    far->filter("iifname admin udp length < 200 counter");
    ASSERT_TRUE(echoes(open(*near, {.rails = 1}).dial("10.2.0.2:7000")));
    far->run("nft list ruleset | grep -q 'packets 0 '");  // PINGs are longer
}

TEST_F(Naming, AListenerOnOneAddressKeepsBothDirectionsOnItsNetwork) {
    Service& server = open(*far).listen("10.2.0.2:7000");
    Service& client = open(*near);
    Endpoint& endpoint = client.dial("10.2.0.2:7000");
    ASSERT_TRUE(echoes(endpoint));
    ASSERT_TRUE(transfers(endpoint, server, 4));
    ASSERT_TRUE(transfers(*server.last_asker, client, 4));

    far->filter("iifname store drop");
    ASSERT_TRUE(start_transfer(endpoint, 1));
    run_for(std::chrono::milliseconds{200});
    far->clear_filter();
    ASSERT_TRUE(finish_transfer(endpoint, server));
    EXPECT_LT(near->bytes_sent("admin") + far->bytes_sent("admin"), 10'000U);
}

TEST_F(Naming, ThatHoldsBesideAConnectionThatMayTakeAnyNetwork) {
    Service& server = open(*far).listen("10.2.0.2:7000");
    Service& client = open(*near);
    ASSERT_TRUE(transfers(client.connect(server.address()), server, 1));
    const std::uint64_t before = near->bytes_sent("admin");
    ASSERT_TRUE(transfers(client.dial("10.2.0.2:7000"), server, 4));
    EXPECT_LT(near->bytes_sent("admin") - before, 10'000U);
}

TEST_F(Naming, AnInterfaceOffersAllItsAddresses) {
    far->run("ip address add 10.3.0.2/24 dev store; ip address add fd00::2/64 dev store");
    near->run("ip address add 10.3.0.1/24 dev store; ip address add fd00::1/64 dev store");
    const Service& server = open(*far, {.device = "store"});
    for (const char* only : {"10.2.0.1", "10.3.0.1", "fd00::1"})
        EXPECT_TRUE(echoes(open(*near, {.device = only}).connect(server.address()))) << only;
    far->filter("ip daddr 10.2.0.2 drop");
    EXPECT_TRUE(echoes(open(*near).connect(server.address())));
}

TEST_F(Naming, ALinkLocalAddressServesItsLink) {
    far->run("ip address add fe80::2/64 dev store");
    near->run("ip address add fe80::1/64 dev store");
    const Service& server = open(*far, {.device = "[fe80::2%store]"});
    Service& client = open(*near, {.device = "[fe80::1%store]"});
    EXPECT_TRUE(transfers(client.connect(server.address()), server, 1));
    EXPECT_GT(near->bytes_sent("store"), kMegabyte);
}

TEST_F(Naming, ANamedDeviceHearsNothingForOtherAddresses) {
    far->run("ip address add fd00:1::2/64 dev admin; ip address add fd00:2::2/64 dev store");
    near->run("ip address add fd00:1::1/64 dev admin; ip address add fd00:2::1/64 dev store");
    const Service& card = open(*far, {.device = "store"});
    const Service& subnet = open(*far, {.device = "10.2.0.0/15"});
    EXPECT_TRUE(hears(card, "10.2.0.2"));
    EXPECT_TRUE(hears(card, "fd00:2::2"));
    EXPECT_TRUE(hears(subnet, "10.2.0.2"));
    EXPECT_FALSE(hears(subnet, "fd00:2::2"));
    EXPECT_FALSE(hears(card, "fd00:1::2"));
    for (const char* route : {"true", "ip route add 10.1.0.2 via 10.2.0.2"}) {
        near->run(route);
        EXPECT_FALSE(hears(card, "10.1.0.2")) << route;
        EXPECT_FALSE(hears(subnet, "10.1.0.2")) << route;
    }
}

TEST_F(Naming, TwoCardsWithOneAddressEachMayHaveTheSamePort) {
    for (const char* device : {"admin:7001", "store:7001"})
        EXPECT_TRUE(echoes(open(*near).connect(open(*far, {.device = device}).address())));
    const auto both = far->call(
        [] { return Iface::open({.datapath = DatapathKind::kUdp, .device = "admin,store:7001"}); });
    EXPECT_TRUE(mentions(both.error().message(), {"7001 on every address", "in use"}));
}

}  // namespace
}  // namespace uct_ud::test
