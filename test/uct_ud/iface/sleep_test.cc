// Processes that do nothing but progress, arm and poll.
#include <random>

#include "datapath/checks.h"
#include "iface/child.h"
#include "iface/node.h"

namespace uct_ud::test {
namespace {

constexpr std::uint32_t kPing = 1;
constexpr std::uint32_t kPong = 2;

/// A pause of up to 30 us, which moves arrivals about between the peer's progress, arm and poll.
void jitter(std::minstd_rand& random) {
    if (random() % 4 != 0) return;
    const auto end = std::chrono::steady_clock::now() + 1us * (random() % 30);
    while (std::chrono::steady_clock::now() < end) continue;
}

/// Without idle checks, whose timer would cover for a lost wakeup.
Config sleeper_config() {
    Config config = loopback_config();
    config.idle_timeout = 0s;
    return config;
}

void echo(Child& self, double loss) {
    Node node{sleeper_config()};
    node.lose_incoming(loss);
    std::minstd_rand random{2};
    Endpoint* peer = nullptr;
    node.on_message = [&](Message& message) { peer = &message.endpoint(); };
    self.tell(node->address());
    while (node.progress_or_sleep() && node.errors.empty()) {
        jitter(random);
        if (node.sent[kPong] < node.received[kPing]) static_cast<void>(node.send(*peer, kPong));
    }
}

TEST(Sleeping, NoWakeupIsLostInALongLossyPingPong) {
    constexpr double kLoss = 0.002;
    const Child peer{[](Child& self) { echo(self, kLoss); }};
    Node node{sleeper_config()};
    node.lose_incoming(kLoss);
    Endpoint& endpoint = node.connect(peer.address());
    std::minstd_rand random{1};
    while (node.received[kPong] < 100'000 / kSlowdown) {
        if (node.sent[kPing] == node.received[kPong]) {
            ASSERT_FALSE(is_error(node.send(endpoint, kPing))) << endpoint.error().message();
        }
        jitter(random);
        ASSERT_TRUE(node.progress_or_sleep(20s) && node.errors.empty()) << endpoint.dump();
    }
    EXPECT_GT(node->stats().resends, 0U);
}

TEST(Sleeping, TheSleeperWakesWithTheErrorWhenItsPeerIsKilled) {
    Child peer{[](Child& self) { echo(self, 0); }};
    Config config = sleeper_config();
    config.peer_timeout = 1s;
    Node node{config};
    const Address address = peer.address();
    Endpoint& endpoint = node.connect(address);
    ASSERT_TRUE(stream(node, endpoint, kPing, 1, {&node}));
    peer.freeze();
    ASSERT_EQ(node.send(endpoint, kPing), Status::kOk);
    peer.kill();
    int wakeups = 0;
    for (; node.errors.empty(); ++wakeups) ASSERT_TRUE(node.progress_or_sleep()) << endpoint.dump();
    EXPECT_EQ(node.errors[0].status(), Status::kUnreachable);
    EXPECT_TRUE(mentions(node.errors[0].message(), {address.to_string()}));
    EXPECT_GT(node->stats().probes_sent, 1U);
    EXPECT_LT(wakeups, 2000) << "it spun instead of sleeping";
}

TEST(Sleeping, AnIdleInterfaceFallsSilent) {
    Node a{sleeper_config()};
    const Node b{sleeper_config()};
    ASSERT_TRUE(stream(a, a.connect(b->address()), kPing, 100, {&a, &b}));
    int wakeups = 0;
    while (a.progress_or_sleep(150ms)) ASSERT_LT(++wakeups, 100);
}

}  // namespace
}  // namespace uct_ud::test
