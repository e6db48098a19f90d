// Whole interfaces on either side of two Linux routers, which hash flows over four cables.
#include <chrono>
#include <cstring>
#include <functional>
#include <numeric>
#include <thread>

#include "datapath/checks.h"
#include "datapath/udp/hosts.h"
#include "uct_ud/uct_ud.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {
namespace {

constexpr std::size_t kCables = 4;
using Loads = std::array<std::uint64_t, kCables>;

/// The parameter is the IP version.
class Ecmp : public testing::TestWithParam<int> {
  protected:
    struct Network {
        TestHost client;
        TestHost left;
        TestHost right;
        TestHost server;
    };

    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
        net.emplace();
        try {
            net->left.run(
                "nft list tables; tc qdisc add dev lo root tbf rate 1gbit burst 1m limit 1m");
            lay_cables();
        } catch (const std::runtime_error& failure) {
            GTEST_SKIP() << "this needs multipath routes, tbf and nftables: " << failure.what();
        }
        const Config config{.datapath = DatapathKind::kUdp};
        client = *net->client.call([&] { return Iface::open(config); });
        server = *net->server.call([&] { return Iface::open(config); });
        server->set_offer_handler(
            0,
            [](void* self, Message&, Offer& offer) {
                Ecmp& test = *static_cast<Ecmp*>(self);
                EXPECT_EQ(offer.accept(test.received_, test.arrival_), Status::kInProgress);
            },
            this);
    }
    void TearDown() override {
        client.reset();
        server.reset();
    }

    [[nodiscard]] static std::string at(std::size_t subnet, int host) {
        return GetParam() == 4 ? "10." + std::to_string(subnet) + ".0." + std::to_string(host)
                               : "fd00:" + std::to_string(subnet) + "::" + std::to_string(host);
    }
    static void drop(const TestHost& router, const std::string& match) {
        router.run(
            "nft 'table inet faults { chain forward { type filter hook forward priority 0; " +
            match + " drop; }; }'");
    }
    void slow_cables() const {
        for (std::size_t cable = 0; cable < kCables; ++cable) {
            net->left.run("tc qdisc add dev cable" + std::to_string(cable) +
                          " root tbf rate 100mbit burst 128k latency 20ms");
        }
    }
    void cut(std::size_t cable) const {
        for (const TestHost* router : {&net->left, &net->right}) {
            drop(*router, "oifname cable" + std::to_string(cable));
        }
    }
    /// Each side may send only from its interface's own port.
    void admit_only_main_ports() const {
        for (const auto& [router, iface] :
             {std::pair{&net->left, &client}, {&net->right, &server}}) {
            const Address address = (*iface)->address();
            const auto port = wire::read_address(address.bytes())->identity.device.port;
            drop(*router, "iifname eth0 udp sport != " + std::to_string(port));
        }
    }

    /// The bytes that each cable has carried towards the server.
    [[nodiscard]] Loads loads() const {
        const std::string table =
            net->left.call([] { return read_file("/proc/thread-self/net/dev"); });
        Loads all{};
        for (std::size_t cable = 0; cable < kCables; ++cable) {
            const std::string label = "cable" + std::to_string(cable) + ":";
            std::istringstream columns{table.substr(table.find(label) + label.size())};
            for (int column = 0; column < 9; ++column) columns >> all[cable];
        }
        return all;
    }

    /// Each interface runs on its own host, since it opens sockets as it goes.
    [[nodiscard]] bool run_until(const std::function<bool()>& is_done) const {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
        while (!is_done()) {
            if (std::chrono::steady_clock::now() > deadline) return false;
            const auto work = net->client.call([&] { return client->progress(); }) +
                              net->server.call([&] { return server->progress(); });
            if (work == 0) std::this_thread::yield();
        }
        return true;
    }
    void connect() {
        endpoint = *net->client.call([&] { return client->connect(server->address()); });
    }
    void start_transfer(std::size_t megabytes) {
        sent_.resize((megabytes << 20U) / sizeof sent_[0]);
        std::iota(sent_.begin(), sent_.end(), 0);
        received_.assign(megabytes << 20U, {});
        departure_ = arrival_ = {};
        ASSERT_TRUE(run_until([&] {
            return net->client.call([&] {
                return endpoint->am_large(0, {}, {std::as_bytes(std::span{sent_})}, &departure_);
            }) == Status::kInProgress;
        }));
    }
    void finish_transfer() {
        ASSERT_TRUE(run_until([&] { return departure_.count + arrival_.count == 0; }))
            << endpoint->dump();
        EXPECT_EQ(departure_.status, Status::kOk);
        EXPECT_EQ(std::memcmp(received_.data(), sent_.data(), received_.size()), 0);
    }

    std::optional<Network> net;
    Iface::Ptr client;
    Iface::Ptr server;
    Endpoint* endpoint = nullptr;

  private:
    void lay_cables() const {
        const std::string version = std::to_string(GetParam());
        const auto join = [](const TestHost& one, const TestHost& other, const std::string& name,
                             std::size_t subnet) {
            const char* const bits = GetParam() == 4 ? "/24" : "/64";
            TestHost::join({one, name, at(subnet, 1) + bits}, {other, name, at(subnet, 2) + bits});
        };
        const std::string route = "ip -" + version + " route add default";
        join(net->client, net->left, "eth0", 100);
        join(net->server, net->right, "eth0", 200);
        net->client.run(route + " via " + at(100, 2));
        net->server.run(route + " via " + at(200, 2));
        for (std::size_t cable = 0; cable < kCables; ++cable) {
            join(net->left, net->right, "cable" + std::to_string(cable), 1 + cable);
        }
        for (const auto& [router, far_end] : {std::pair{&net->left, 2}, {&net->right, 1}}) {
            // With named fields, a router does not reuse the hash that the sending socket left.
            const std::string script =
                "cd /proc/sys/net/ipv" + version +
                "; echo 1 >conf/all/forwarding; echo 3 >fib_multipath_hash_policy"
                "; echo 0x37 >fib_multipath_hash_fields; " +
                route;
            std::string hops;
            for (std::size_t cable = 0; cable < kCables; ++cable) {
                hops += " nexthop via " + at(1 + cable, far_end);
            }
            router->run(script + hops);
        }
    }

    std::vector<std::uint32_t> sent_;
    std::vector<std::byte> received_;
    Completion departure_;
    Completion arrival_;
};

std::uint64_t sum_of(const Loads& loads) { return std::reduce(loads.begin(), loads.end()); }

TEST_P(Ecmp, OneTransferUsesEveryCableAndOutlivesTheFullest) {
    slow_cables();
    connect();
    start_transfer(24);
    finish_transfer();
    const Loads before = loads();
    // How even they are depends on the machine's load, so the bounds are wide.
    EXPECT_GT(std::ranges::min(before), 0U);
    EXPECT_LT(std::ranges::max(before), sum_of(before) * 6 / 10) << testing::PrintToString(before);

    start_transfer(12);
    ASSERT_TRUE(run_until([&] { return sum_of(loads()) > sum_of(before) + 1'000'000; }));
    cut(static_cast<std::size_t>(std::ranges::max_element(before) - before.begin()));
    finish_transfer();
}

TEST_P(Ecmp, ADialSucceedsThoughItsFirstPathsAreDeadBothWays) {
    const Listener::Ptr listener = *net->server.call([&] {
        return Listener::open(GetParam() == 4 ? "0.0.0.0:7000" : "[::]:7000",
                              std::array{server->address()});
    });
    const std::string where = (GetParam() == 4 ? at(200, 1) : "[" + at(200, 1) + "]") + ":7000";
    cut(0);
    for (int round = 0; round < 12; ++round) {  // each has new ports, and so other cables
        client = *net->client.call([] { return Iface::open({.datapath = DatapathKind::kUdp}); });
        endpoint = *net->client.call([&] { return client->dial(where, {}); });
        ASSERT_TRUE(run_until([&] { return endpoint->flush() == Status::kOk; }))
            << endpoint->dump();
    }
}

TEST_P(Ecmp, AFirewallThatAdmitsOnlyTheMainPortsCostsNoResend) {
    admit_only_main_ports();
    connect();
    start_transfer(4);
    finish_transfer();
    EXPECT_EQ(client->stats().resends, 0U);
    EXPECT_GT(client->stats().address_handles, 1U) << "no other path was tried";
}

TEST_P(Ecmp, BehindSuchAFirewallAnOutageDoesNotLoseTheOnlyPath) {
    admit_only_main_ports();
    connect();
    start_transfer(1);
    finish_transfer();
    net->left.run(
        "nft 'table inet outage { chain forward { type filter hook forward priority 0; "
        "drop; }; }'");
    const std::uint64_t probes = client->stats().probes_sent;
    start_transfer(1);
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{300};
    ASSERT_TRUE(run_until([&] { return std::chrono::steady_clock::now() > end; }));
    EXPECT_GT(client->stats().probes_sent, probes);
    net->left.run("nft delete table inet outage");
    finish_transfer();
}

INSTANTIATE_TEST_SUITE_P(Ip, Ecmp, testing::Values(4, 6), testing::PrintToStringParamName{});

}  // namespace
}  // namespace uct_ud::test
