// More traffic than a receiver, a link or a table can take.
#include "support/fixtures.h"
#include "traffic.h"

namespace uct_ud::test {
namespace {

using Overload = WireTest;

TEST_F(Overload, SixtyFourSendersShareAShortReceiveQueue) {
    constexpr std::uint32_t kEach = 5000;
    net().keep_trace(0);
    options.device = {.mtu = kMinMtu, .check_bytes = false};
    options.link.delay = 2500;
    std::vector<Node*> senders;
    senders.reserve(64);
    for (int i = 0; i < 64; ++i) senders.push_back(&add());
    config.rx_queue_depth = 128;
    options.packet_cost = 300;
    Node& receiver = add();

    std::vector<Stream*> streams;
    for (Node* sender : senders)
        streams.emplace_back(&connect(*sender, receiver))->send(kEach, Stream::kFull);
    std::uint32_t total = 0;
    receiver.on_message = [&](Message&) { ++total; };
    ASSERT_TRUE(wait([&] { return total >= 32 * kEach; }));
    for (const Stream* each : streams) EXPECT_GT(each->received(), kEach / 8) << "starved";
    ASSERT_TRUE(wait([&] { return total == 64 * kEach; }));
    for (const Node* sender : senders) EXPECT_TRUE(sender->failures.empty());
    EXPECT_LT(net().counters().sent_sequenced, total + total / 4);
    EXPECT_LT(now(), 2 * options.packet_cost * total) << "the receiver was idle half the time";
}

TEST_F(Overload, AReceiverThatKeepsEverythingHoldsItsPeerBackAndNoOneElse) {
    constexpr std::uint32_t kMessages = 1'000'000;
    net().keep_trace(0);
    config.peer_timeout = 1s;
    config.rx_spare_buffers = 256;
    Node& a = add();
    Node& b = add();
    Node& c = add();
    Stream& ab = establish(a, b);
    Stream& bc = establish(b, c);

    std::vector<Descriptor*> kept;
    std::uint32_t received = 0;
    bool keeping = true;
    auto handler = [&](Message& message) {
        if (message.data()[0] != static_cast<std::byte>(received++))
            ADD_FAILURE() << "out of order";
        if (keeping) kept.push_back(message.keep().descriptor);
    };
    b->set_handler(kTextId, handler);
    std::uint32_t accepted = 0;
    a.host().set_loop([&] {
        const Batch batch{a.iface()};
        for (; accepted < kMessages; ++accepted) {
            const auto byte = static_cast<std::byte>(accepted);
            if (ab->am_short(kTextId, {&byte, 1}) != Status::kOk) break;
        }
    });

    run_for(3 * kSecond);
    EXPECT_GT(received, 0U);
    EXPECT_LT(accepted, kMessages);
    EXPECT_LE(b.device().retained_buffers(), 256U);
    EXPECT_LT(net().counters().sent, 10'000U) << "the held-back sender did not back off";
    Stream& cb = reverse(bc);
    bc.send(1000);
    cb.send(1000);
    EXPECT_TRUE(deliver(bc, 10 * kMillisecond) && deliver(cb, 10 * kMillisecond));

    keeping = false;
    for (Descriptor* each : kept) each->release();
    EXPECT_TRUE(wait([&] { return received == kMessages; }, 10 * kMillisecond));
    EXPECT_TRUE(a.failures.empty() && b.failures.empty());
    EXPECT_TRUE(buffers_return(b));
}

TEST_F(Overload, APeerThatIsHeldBackResumesThoughTheNewsIsLost) {
    config.rx_spare_buffers = 32;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<Descriptor*> kept;
    b.on_message = [&](Message& message) { kept.push_back(message.keep().descriptor); };
    ab.send(500);
    run_for(kSecond);
    EXPECT_LE(kept.size(), 32U);

    b.on_message = {};
    net().block(b.host(), a.host());
    for (Descriptor* each : kept) each->release();
    run_for(kMillisecond);
    net().heal();
    EXPECT_TRUE(deliver(ab));
}

TEST_F(Overload, ManyPeersWhoseMessagesAreKeptLeaveAnotherWorking) {
    config.rx_spare_buffers = 64;
    Node& server = add();
    Node& a = add();
    Stream& polite = establish(a, server);
    server.on_message = [&](Message& message) {
        if (&message.endpoint() != polite.peer()) static_cast<void>(message.keep());
    };
    for (int i = 0; i < 4; ++i) connect(add(), server).send(1000);
    run_for(kSecond);
    EXPECT_LE(server->stats().rx_spare_buffers_in_use, 64U);
    net().faults().loss = 0.02;
    polite.send(1000);
    EXPECT_TRUE(deliver(polite));
}

TEST_F(Overload, ASilentPeerDoesNotTakeEverySendBuffer) {
    config.tx_buffers = 64;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ac = establish(a, add());
    ab.send(2000, 1000);
    ASSERT_TRUE(deliver(ab));
    b.kill();
    ab.send(2000, 1000);
    run_for(kMillisecond);
    ac.send(1000, 1000);
    EXPECT_TRUE(deliver(ac, kSecond));
}

TEST_F(Overload, AFloodOfRequestsCostsBoundedMemoryAndStopsNoOne) {
    net().keep_trace(0);
    config.peer_timeout = 2s;
    config.max_half_open = 100;
    Node& a = add();
    Node& server = add();
    watch();
    Stream& established = establish(a, server);
    Packet request = sent(a, Type::kConnectRequest).at(0);
    net().set_hook({});

    const Packet original = request;
    wire::Control control = original.control().value();
    std::uint64_t early_bytes = 0;
    for (std::uint32_t wave = 1; wave <= 100; ++wave) {
        for (std::uint32_t i = 0; i < 200; ++i) {
            control.hello.sender.device.host[0] = static_cast<std::uint8_t>(wave);
            control.hello.sender.device.host[1] = static_cast<std::uint8_t>(i);
            control.hello.sender_connection = wave * 1000 + i;
            request.set_control(control);
            net().inject(request);
        }
        established.send(10);
        ASSERT_TRUE(deliver(established, kMillisecond));
        ASSERT_LE(server->stats().endpoints, 101U);
        ASSERT_LE(server.device().routes(), 101U + config.tx_queue_depth);
        if (wave == 5) early_bytes = server->stats().endpoint_bytes;
    }
    EXPECT_LE(server->stats().endpoint_bytes, early_bytes);
    EXPECT_GT(server->stats().dropped_refused, 0U);
    EXPECT_EQ(server.accepted.size(), 1U);

    run_for(3 * kSecond);
    EXPECT_EQ(server->stats().endpoints, 1U);
    EXPECT_EQ(server.device().routes(), 1U);
    EXPECT_TRUE(server.failures.empty());
    EXPECT_EQ(establish(add(), server).received(), 1U);
}

TEST_F(Overload, MoreConnectsAtOnceThanMayBeHalfOpenAllSucceed) {
    net().keep_trace(0);
    config.max_half_open = 16;
    config.rx_queue_depth = 64;
    Node& a = add();
    Node& b = add();
    for (int i = 0; i < 1000; ++i) ASSERT_TRUE(a->connect(b.address()));
    EXPECT_TRUE(wait([&] { return b.accepted.size() == 1000; }));
    EXPECT_TRUE(a.failures.empty());
}

// Shorter forms of what ud_sim measures.

TEST(Sharing, AnIncastOf256FillsTheLinkFairly) {
    // Not shortened: the share of resends is that of the opening burst in the whole run.
    const sim::TrafficResult result = sim::run_contest({.senders = 256}, 1);
    EXPECT_EQ(result.failure, "");
    EXPECT_GE(result.utilisation, 0.9);
    EXPECT_LT(result.resent_share(), 0.02);
    EXPECT_GE(result.fairness, 0.95);
}

TEST(Sharing, ALatecomerGetsItsShareOfABottleneck) {
    const sim::TrafficResult result = sim::run_contest({.separate_receivers = true,
                                                        .head_start = 3 * kMillisecond,
                                                        .settling_time = 10 * kMillisecond,
                                                        .duration = 10 * kMillisecond},
                                                       1);
    EXPECT_EQ(result.failure, "");
    EXPECT_GE(result.utilisation, 0.9);
    EXPECT_GE(result.fairness, 0.95);
}

}  // namespace
}  // namespace uct_ud::test
