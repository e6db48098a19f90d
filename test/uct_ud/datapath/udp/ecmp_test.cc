// Whole interfaces on either side of two Linux routers, which hash flows over four cables.
#include <chrono>
#include <cstring>
#include <functional>
#include <numeric>
#include <thread>

#include "datapath/udp/four_cables.h"
#include "uct_ud/uct_ud.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {
namespace {

class Ecmp : public FourCablesTest {
  protected:
    void SetUp() override {
        FourCablesTest::SetUp();
        if (IsSkipped()) return;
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

    /// Each side may send only from its interface's own port.
    void admit_only_main_ports() const {
        for (const auto& [router, iface] :
             {std::pair{&net->left, &client}, {&net->right, &server}}) {
            const Address address = (*iface)->address();
            const auto port = wire::read_address(address.bytes())->identity.device.port;
            drop(*router, "iifname eth0 udp sport != " + std::to_string(port));
        }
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

    Iface::Ptr client;
    Iface::Ptr server;
    Endpoint* endpoint = nullptr;

  private:
    std::vector<std::uint32_t> sent_;
    std::vector<std::byte> received_;
    Completion departure_;
    Completion arrival_;
};

TEST_P(Ecmp, OneTransferUsesEveryCableAndOutlivesTheFullest) {
    slow_cables();
    connect();
    start_transfer(24);
    finish_transfer();
    const Loads before = loads();
    expect_spread(before);

    start_transfer(12);
    ASSERT_TRUE(run_until([&] { return sum_of(loads()) > sum_of(before) + 1'000'000; }));
    cut_fullest(before);
    finish_transfer();
}

TEST_P(Ecmp, TransfersGetPastCablesWithASmallerMtu) {
    net->left.run("for i in 0 1; do ip link set cable$i mtu 1280; done");
    connect();
    for (int round = 0; round < 2; ++round) {
        start_transfer(4);
        finish_transfer();
    }
}

TEST_P(Ecmp, ADialSucceedsThoughItsFirstPathsAreDeadBothWays) {
    const Listener::Ptr listener = *net->server.call([&] {
        return Listener::open(GetParam() == 4 ? "0.0.0.0:7000" : "[::]:7000",
                              std::array{server->address()});
    });
    const std::string where = (GetParam() == 4 ? server_ip() : "[" + server_ip() + "]") + ":7000";
    cut(0);
    for (int round = 0; round < 12; ++round) {  // each has new ports, and so other cables
        client = *net->client.call([] { return Iface::open({.datapath = DatapathKind::kUdp}); });
        endpoint = *net->client.call([&] { return client->dial(where, {}); });
        ASSERT_TRUE(run_until([&] { return endpoint->flush() == Status::kOk; }))
            << endpoint->dump();
    }
}

TEST_P(Ecmp, ARequestTakesNoDeadDetourTwice) {
    // The first three ports that it sees are dead.
    net->left.run(
        "nft 'table inet faults { set dead { type inet_service; size 3; flags dynamic; }; "
        "chain forward { type filter hook forward priority 0; iifname eth0 udp sport @dead drop; "
        "iifname eth0 add @dead { udp sport } drop; }; }'");
    connect();
    ASSERT_TRUE(run_until([&] { return server->stats().endpoints > 0; }));
    EXPECT_EQ(client->stats().address_handles, 4U);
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
