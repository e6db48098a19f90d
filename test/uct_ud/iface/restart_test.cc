// Peers that are killed, or vanish, and whose addresses are used again.
#include "iface/child.h"
#include "iface/node.h"

namespace uct_ud::test {
namespace {

constexpr std::uint32_t kForOld = 1;
constexpr std::uint32_t kForNew = 2;
constexpr std::uint32_t kFromNew = 3;

/// A peer whose first endpoint served `a`, killed with sends unacknowledged. The first endpoint of
/// its successor gets the same slot.
class Restart : public testing::Test {
  protected:
    void kill_peer(bool after_handshake) {
        Child old_b{[](Child& self) {
            const Node node;
            self.tell(node->address());
            while (node.progress_or_sleep()) continue;
        }};
        const Address address = old_b.address();
        if (!after_handshake) old_b.freeze();
        old = &a.connect(address);
        if (after_handshake) {
            ASSERT_TRUE(stream(a, *old, kForOld, 10, {&a}));
            old_b.freeze();
        }
        ASSERT_EQ(a.send(*old, kForOld), Status::kOk);
        ASSERT_EQ(old->flush(&flushed), Status::kInProgress);
        old_b.kill();
        b.emplace(loopback_config(address.to_string().substr(sizeof "udp")));
    }

    void expect_a_clean_new_start() {
        ASSERT_TRUE(run_until({&a, &*b}, [&] { return !a.errors.empty(); }));
        ASSERT_TRUE(stream(a, a.connect((*b)->address()), kForNew, 50, {&a, &*b}));
        ASSERT_EQ(a.errors.size(), 1U);
        EXPECT_EQ(a.errors[0].status(), Status::kPeerRestarted) << a.errors[0].message();
        EXPECT_EQ(old->status(), Status::kPeerRestarted);
        EXPECT_EQ(flushed.count, 0);
        EXPECT_EQ(flushed.status, Status::kPeerRestarted);
        EXPECT_EQ(b->received, (decltype(b->received){{kForNew, 50}}));
        EXPECT_TRUE(b->errors.empty());
    }

    Completion flushed;
    Node a;
    std::optional<Node> b;
    Endpoint* old = nullptr;
};

TEST_F(Restart, TheSuccessorConnectsFirst) {
    ASSERT_NO_FATAL_FAILURE(kill_peer(true));
    ASSERT_TRUE(stream(*b, b->connect(a->address()), kFromNew, 50, {&a, &*b}));
    EXPECT_EQ(a.received[kFromNew], 50U);
    expect_a_clean_new_start();
}

TEST_F(Restart, TheSurvivorSendsFirst) {
    ASSERT_NO_FATAL_FAILURE(kill_peer(true));
    ASSERT_TRUE((*b)->create_endpoint());  // so that the old slot is in use
    EXPECT_FALSE(is_error(a.send(*old, kForOld)));
    expect_a_clean_new_start();
}

TEST_F(Restart, ARequestForThePredecessorIsNotAccepted) {
    ASSERT_NO_FATAL_FAILURE(kill_peer(false));
    expect_a_clean_new_start();
}

TEST(VanishedClients, AreFreedAndTheirAddressesWorkAgain) {
    Config config = loopback_config();
    config.idle_timeout = 100ms;
    config.peer_timeout = 500ms;
    Node server{config};
    std::string last_device;
    std::uint32_t clients = 0;
    const auto serve = [&](std::uint32_t count) {
        for (const std::uint32_t end = clients + count; clients < end; ++clients) {
            Config small = loopback_config("127.1." + std::to_string(clients / 200) + "." +
                                           std::to_string(1 + clients % 200));
            small.tx_buffers = small.rx_spare_buffers = small.tx_queue_depth = 8;
            small.udp_offload = false;
            Node client{small};
            ASSERT_EQ(client.send(client.connect(server->address()), clients), Status::kOk);
            ASSERT_TRUE(
                run_until({&server, &client}, [&] { return server.received[clients] == 1; }));
            last_device = client.device();
            client.vanish();
        }
        ASSERT_TRUE(run_until({&server}, [&] {
            const IfaceStats stats = server->stats();
            return stats.endpoints + stats.address_handles + stats.tx_buffers_in_use == 0;
        })) << server.counters();
    };
    ASSERT_NO_FATAL_FAILURE(serve(1));
    ASSERT_NO_FATAL_FAILURE(serve(10'000 / kSlowdown));

    EXPECT_EQ(server->stats().rx_spare_buffers_in_use, 0U);
    // A cache of fixed size stays; the endpoints themselves would be several times this.
    EXPECT_LT(server->stats().endpoint_bytes, 512U << 10U);
    EXPECT_EQ(server.errors.size(), clients);
    Node newcomer{loopback_config(last_device)};
    EXPECT_TRUE(stream(server, server.connect(newcomer->address()), 0, 10, {&server, &newcomer}));
    EXPECT_EQ(newcomer.received[0], 10U);
}

}  // namespace
}  // namespace uct_ud::test
