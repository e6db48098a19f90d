// Hosts that do not answer ARP, beside one that does.
#include <chrono>
#include <memory>

#include "datapath/port.h"
#include "datapath/udp/hosts.h"

namespace uct_ud::test {
namespace {

/// Our kernel keeps datagrams for a missing neighbour for minutes, so a stall never ends by itself.
struct Lan {
    Lan() {
        TestHost::join({ours, "eth0", "10.0.0.1/16"}, {others, "eth0", "10.0.0.2/16"});
        ours.run(
            "ip link set eth0 address 02:00:00:00:00:01; "
            "echo 100000 >/proc/sys/net/ipv4/neigh/eth0/retrans_time_ms");
        Config config = udp_config("");
        config.tx_queue_depth = 64;  // a send buffer of about the size that a plain user gets
        sender = ours.call([&] { return std::make_unique<Port>(config); });
        healthy = open_other("10.0.0.2");
        healthy->aim_at(*sender);
    }

    [[nodiscard]] std::unique_ptr<Port> open_other(const std::string& ip) const {
        return others.call([&] { return std::make_unique<Port>(udp_config(ip.c_str())); });
    }

    /// Whether all the posts finish.
    [[nodiscard]] bool send(const Destination& to, const Strings& all) const {
        sender->destination = to;
        return ours.call([&] {
            sender->send(all);
            const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{10};
            for (std::size_t finished = 0; (finished += (*sender)->reap()) < all.size();) {
                if (std::chrono::steady_clock::now() > deadline) return false;
            }
            return true;
        });
    }

    [[nodiscard]] Destination to(const DeviceAddress& peer) const {
        return {*(*sender)->create_route(peer), peer.port};
    }

    void expect_healthy_traffic(const Destination& to_healthy) const {
        const Strings sent = datagrams(std::vector<std::size_t>(32, 1400));
        ASSERT_TRUE(send(to_healthy, sent));
        ASSERT_TRUE(healthy->receive(sent.size()) == sent);
        healthy->send_one("answer");
        EXPECT_EQ(sender->receive(1), Strings{"answer"});
    }

    TestHost ours;
    TestHost others;
    std::unique_ptr<Port> sender;
    std::unique_ptr<Port> healthy;
};

using DarkHosts = HostsTest;

// The neighbour table is the whole machine's, and has 1024 entries: hence not more hosts.
TEST_F(DarkHosts, ThousandsOfPeersThatNeverAnsweredHoldNoOtherBack) {
    const Lan lan;
    const Destination to_healthy = lan.to(lan.healthy->address());
    DeviceAddress dark = lan.healthy->address();
    dark.host[14] = 1;
    for (int host = 1; host <= 100; ++host) {
        dark.host[15] = static_cast<std::uint8_t>(host);
        for (dark.port = 1; dark.port <= 40; ++dark.port) {
            ASSERT_TRUE(lan.send(lan.to(dark), {std::string(100, 'x')}));
        }
        ASSERT_NO_FATAL_FAILURE(lan.expect_healthy_traffic(to_healthy));
    }
}

TEST_F(DarkHosts, PeersThatVanishInMidStreamHoldNoOtherBack) {
    const Lan lan;
    const Destination to_healthy = lan.to(lan.healthy->address());
    lan.expect_healthy_traffic(to_healthy);
    lan.others.run(
        "for i in 1 2 3 4; do ip address add 10.0.1.$i/16 dev eth0; done; "
        "ip neigh replace 10.0.0.1 lladdr 02:00:00:00:00:01 dev eth0; "
        "echo 8 >/proc/sys/net/ipv4/conf/eth0/arp_ignore");
    for (const char* ip : {"10.0.1.1", "10.0.1.2", "10.0.1.3", "10.0.1.4"}) {
        const std::unique_ptr<Port> fading = lan.open_other(ip);
        const Destination to_fading = lan.to(fading->address());
        fading->aim_at(*lan.sender);
        fading->send_one("last words");
        ASSERT_EQ(lan.sender->receive(1), Strings{"last words"});
        for (int batch = 0; batch < 16; ++batch) {
            ASSERT_TRUE(lan.send(to_fading, Strings(32, std::string(1400, 'x'))));
        }
        ASSERT_NO_FATAL_FAILURE(lan.expect_healthy_traffic(to_healthy));
    }
}

}  // namespace
}  // namespace uct_ud::test
