// A container behind a host that masquerades, as on Docker's default network.
#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

class Nat : public ServicesTest {
  protected:
    void SetUp() override {
        ServicesTest::SetUp();
        if (IsSkipped()) return;
        box = &add_host();
        gate = &add_host();
        far = &add_host();
        join(*gate, *far, "eth0", 0);
        TestHost::join({*gate, "docker0", "172.17.0.1/16"}, {*box, "eth0", "172.17.0.2/16"});
        box->run("ip route add default via 172.17.0.1");
        far->run("ip route add default via 10.0.0.254");
        gate->run("echo 1 >/proc/sys/net/ipv4/ip_forward");
        rebind();
    }

    /// Forgets every flow, by tracking in a new zone, and gives the next ones other ports.
    void rebind() {
        const std::string zone = std::to_string(++zone_);
        const std::string ports = "2" + zone + "000-2" + zone + "999";
        gate->run(
            "nft 'flush ruleset; table ip gate {"
            " chain zone { type filter hook prerouting priority raw; ct zone set " +
            zone +
            "; };"
            " chain in { type nat hook prerouting priority -100;"
            " iifname eth0 udp dport 7000-7001 dnat to 172.17.0.2; };"
            " chain own { type filter hook input priority 0; meta l4proto udp drop; };"
            " chain out { type nat hook postrouting priority 100;"
            " oifname eth0 meta l4proto udp masquerade to :" +
            ports + "; }; }'");
    }

    const TestHost* box = nullptr;
    const TestHost* gate = nullptr;
    const TestHost* far = nullptr;

  private:
    int zone_ = 0;
};

TEST_F(Nat, AClientBehindItNeedsNoSetting) {
    Service& server = open(*far).listen();
    Service& client = open(*box);
    Endpoint& endpoint = client.dial("10.0.0.2:7000");
    ASSERT_TRUE(echoes(endpoint));
    EXPECT_TRUE(transfers(endpoint, server, 4));
    EXPECT_TRUE(transfers(*server.last_asker, client, 4));
    EXPECT_TRUE(echoes(open(*box).connect(server.address())));
}

TEST_F(Nat, AServerBehindItNeedsItsTwoPortsPublished) {
    Service& server = open(*box, {.device = ":7001"}).listen();
    Service& client = open(*far);
    Endpoint& endpoint = client.dial("10.0.0.1:7000");
    ASSERT_TRUE(echoes(endpoint));
    EXPECT_TRUE(transfers(endpoint, server, 4));
    EXPECT_TRUE(transfers(*server.last_asker, client, 4));

    const Address resolved = must(
        far->call([] { return Listener::resolve("10.0.0.1:7000", std::chrono::seconds{10}); }));
    EXPECT_TRUE(echoes(open(*far).connect(resolved)));
}

TEST_F(Nat, TheServerMayHaveTheAddressOfItsClient) {
    far->run("ip address add 172.17.0.2/16 dev lo");
    open(*far).listen();
    EXPECT_TRUE(echoes(open(*box).dial("10.0.0.2:7000")));
}

TEST_F(Nat, ASecondAddressOfTheServerMayBeDialed) {
    far->run("ip address add 10.0.0.3/24 dev eth0");
    open(*far).listen("10.0.0.3:7000");
    open(*far).listen("0.0.0.0:7002");
    EXPECT_TRUE(echoes(open(*box).dial("10.0.0.3:7000")));
    EXPECT_TRUE(echoes(open(*box).dial("10.0.0.3:7002")));
}

TEST_F(Nat, AConnectionFollowsItToAnotherPort) {
    Service& server = open(*far).listen();
    Service& client = open(*box);
    Endpoint& endpoint = client.dial("10.0.0.2:7000");
    ASSERT_TRUE(echoes(endpoint));
    for (int round = 0; round < 2; ++round) {
        rebind();
        ASSERT_TRUE(echoes(endpoint));
        ASSERT_TRUE(transfers(*server.last_asker, client, 1));
    }
    EXPECT_GE(server.iface->stats().link_moves, 2U);
}

TEST_F(Nat, ASecondDialNeedsNothingOfTheFirst) {
    open(*far).listen();
    Service& client = open(*box);
    ASSERT_TRUE(echoes(client.dial("10.0.0.2:7000")));
    EXPECT_TRUE(echoes(client.dial("10.0.0.2:7000")));
    rebind();
    EXPECT_TRUE(echoes(client.dial("10.0.0.2:7000")));
}

TEST_F(Nat, ASourceThatHasProvedNothingGetsNoMoreBytesThanItSent) {
    const Service& server = open(*far);
    far->run(
        "nft 'table ip count { counter asked {}; counter answered {};"
        " chain in { type filter hook input priority 0; meta l4proto udp counter name asked; };"
        " chain out { type filter hook output priority 0;"
        " meta l4proto udp counter name answered; }; }'");
    box->filter("drop");
    Service& client = open(*box, {.peer_timeout = std::chrono::milliseconds{200}});
    Endpoint& endpoint = client.connect(server.address());
    ASSERT_TRUE(run_until([&] { return is_error(endpoint.status()); }));
    run_for(std::chrono::milliseconds{400});
    far->run(
        "bytes() { nft list counter count $1 | sed -n 's/.*bytes //p'; }; "
        "test $(bytes answered) -gt 0 -a $(bytes answered) -le $(bytes asked) || ! nft list "
        "counters");
}

}  // namespace
}  // namespace uct_ud::test
