// Rare meetings of two events, each first reached by the simulation, the search or a fuzzer.
#include "support/fixtures.h"
#include "uct_ud/api/stepping.h"

namespace uct_ud::test {
namespace {

using Corner = WireTest;

TEST_F(Corner, DataWaitsForARouteEvenIfThePeerEndsTheHandshake) {
    Node& a = add();
    Node& b = add();
    a.device().options().route_failures = 3;
    Endpoint* ours = *a->create_endpoint();
    Endpoint* theirs = *b->create_endpoint();
    ASSERT_FALSE(ours->connect(theirs->address()));
    ASSERT_FALSE(theirs->connect(ours->address()));
    Stream& ab = stream(a, *ours, b);
    ab.send(3);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(net().violations(), Texts{});
}

TEST_F(Corner, CloseAfterCancelWaitsForTheCompletionOfTheCancel) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_EQ(ab.try_send(), Status::kOk);
    Done& canceled = done();
    Done& closed = done();
    ASSERT_EQ(ab->cancel(&canceled), Status::kInProgress);
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed), Status::kCanceled);
    EXPECT_LT(canceled.order, closed.order);
}

TEST_F(Corner, CloseInTheCompletionOfOneCancelWaitsForTheNext) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_EQ(ab->check(&done()), Status::kInProgress);
    Done& first = done();
    Done& second = done();
    first.then = [&] { EXPECT_EQ(ab->close(), Status::kInProgress); };
    ASSERT_EQ(ab->cancel(&first), Status::kInProgress);
    ASSERT_EQ(ab->cancel(&second), Status::kInProgress);
    EXPECT_EQ(wait(second), Status::kOk);
}

TEST_F(Corner, AClosingEndpointSleepsOnceItsOffersAreGone) {
    config.peer_timeout = 100ms;
    config.rx_spare_buffers = 2;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    b.on_message = [](Message& message) { static_cast<void>(message.keep()); };
    for (int i = 0; i < 4; ++i) ASSERT_EQ(ab->am_short(kTextId, bytes_of("kept")), Status::kOk);
    ASSERT_EQ(ab->am_large(kTextId, {}, memory(a, 100), &done()), Status::kInProgress);
    ASSERT_EQ(ab->close(), Status::kInProgress);
    run_for(kMillisecond);
    ba.send(1);  // which withdraws the offer
    run_for(200 * kMillisecond);
    EXPECT_GT(idle_time(a.iface()), 0);
}

TEST_F(Corner, ClosingAnInterfaceSleepsWhileItWaitsForTheDevice) {
    options.device.read_delay = 3 * kMicrosecond;
    Node& a = add();
    establish(a, a);
    const Nanos start = now();
    EXPECT_EQ(a.close(), Status::kOk);  // if it spins instead, simulated time stands still
    EXPECT_LT(now() - start, kMillisecond);
}

TEST_F(Corner, AFlushEndsWhenDataEndsTheHandshake) {
    Node& a = add();
    Node& b = add();
    watch([&](const Packet& packet) {
        const bool lost = packet.from == a.index()
                              ? packet.is(Type::kConnectRequest)
                              : !packet.is(Type::kConnectRequest) && !packet.is_sequenced();
        return lost ? Fate::kDrop : Fate::kDeliver;
    });
    Stream& ab = connect(a, b);
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    connect(b, a).send(1);
    EXPECT_EQ(wait(flushed, kMillisecond), Status::kOk);
    watch();
}

TEST_F(Corner, ARequestGetsPastTheCanceledEndpointThatItOncePairedWith) {
    Node& a = add();
    Node& b = add();
    net().block(b.host(), a.host());
    Stream& ab = connect(a, b);
    ab.send(3);
    run_for(100 * kMicrosecond);
    ASSERT_EQ(connect(b, a)->cancel(), Status::kOk);
    net().heal();
    EXPECT_TRUE(deliver(ab, kSecond));
}

TEST_F(Corner, AStalledSendQueueIsNotBlamedOnTheRoute) {
    config.peer_timeout = 10ms;
    config.tx_queue_depth = 4;
    Node& a = add();
    Node& b = add();
    a.device().options().manual = true;
    for (int i = 0; i < 4; ++i) connect(a, b);
    Stream& ac = connect(a, add());
    run_for(20 * kMillisecond);
    EXPECT_EQ(ac->status(), Status::kTimedOut);
}

TEST_F(Corner, ACloseInTheMiddleOfAnEarlyBundleEnds) {
    Node& a = add();
    Stream& loop = establish(a, a);  // so that sender and receiver both close
    watch(Fate::kDrop, a, Type::kMessage);
    ASSERT_EQ(loop->am_short(kTextId, bytes_of("late")), Status::kOk);
    {
        const Batch batch{a.iface()};
        ASSERT_EQ(loop->am_short(kTextId, bytes_of("close")), Status::kOk);
        ASSERT_EQ(loop->am_short(kTextId, bytes_of("unseen")), Status::kOk);
    }
    Done& closed = done();
    a.on_message = [&](Message& message) {
        if (text_of(message.data()) != "close") return;
        EXPECT_EQ(loop->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    };
    EXPECT_EQ(wait(closed, 100 * kMillisecond), Status::kClosedByPeer);
    EXPECT_EQ(a.texts, (Texts{"late", "close"}));
}

TEST_F(Corner, PacketsThatWaitForAHandshakeLeaveTheDeviceItsBuffers) {
    config.tx_buffers = 64;
    Node& a = add();
    Node& b = add();
    const std::vector<Stream*> streams = establish_many(a, b, 12);
    b.pause();
    std::vector<Stream*> waiting;
    while (waiting.size() < 6) waiting.push_back(&connect(a, b));
    run_for(100 * kMicrosecond);
    for (Stream* stream : streams) ASSERT_EQ(stream->try_send(), Status::kOk);
    for (Stream* stream : waiting) stream->send(8);
    for (Stream* stream : streams) ASSERT_EQ(stream->try_send(), Status::kOk);
    EXPECT_LE(a->stats().tx_buffers_in_use, 48U);
}

TEST_F(Corner, AnAckMayComeWhileALonePacketWaitsToBeItsOwnProbe) {
    config.tx_queue_depth = 16;
    Node& a = add();
    Node& b = add();
    Stream& lone = establish(a, b);
    Stream& other = establish(a, add());
    for (int losses = 0; losses < 4; ++losses) {
        watch(Fate::kDrop, a, Type::kMessage);
        lone.send(2);
        ASSERT_TRUE(deliver(lone));
        run_for(kMillisecond);
    }
    for (Nanos late = kMicrosecond; late < 30 * kMicrosecond; late += kMicrosecond) {
        b.pause();
        ASSERT_EQ(lone.try_send(), Status::kOk);
        run_for(kMicrosecond);
        a.device().options().manual = true;
        other.send(16);
        run_for(late);
        b.resume();
        run_for(20 * kMicrosecond);
        a.device().options().manual = false;
        a.resume();
        ASSERT_TRUE(deliver(other) && deliver(lone));
        run_for(kMillisecond);
        ASSERT_EQ(lone->stats().unacknowledged, 0U);
    }
}

TEST_F(Corner, ADeviceThatIsAlwaysFullAnswersEveryPeerInTheOrderOfAsking) {
    config.peer_timeout = std::chrono::milliseconds{2};
    Node& asker = add();
    config.tx_queue_depth = 8;
    Node& slow = add();
    const std::vector<Stream*> streams = establish_many(asker, slow, 200);
    slow.device().options().completion_delay = 50 * kMicrosecond;
    for (std::size_t next = 0; next < 4000; ++next, run_for(5 * kMicrosecond)) {
        ASSERT_EQ(streams[next % streams.size()]->endpoint().check(), Status::kInProgress);
    }
}

TEST_F(Corner, AcksThatKeepTheDeviceFullLeaveDataItsTurn) {
    Node& asker = add();
    config.tx_queue_depth = 8;
    Node& slow = add();
    const std::vector<Stream*> streams = establish_many(asker, slow, 50);
    Stream& data = establish(slow, asker);
    slow.device().options().completion_delay = 50 * kMicrosecond;
    for (std::size_t next = 0; next < 2000; ++next, run_for(kMicrosecond)) {
        ASSERT_EQ(streams[next % streams.size()]->endpoint().check(), Status::kInProgress);
        if (next == 500) data.send(1);
    }
    EXPECT_TRUE(data.is_delivered());
}

TEST_F(Corner, ADialConnectsThoughThereIsNoBufferForItsIntro) {
    config.tx_buffers = 16;
    config.peer_timeout = std::chrono::milliseconds{8};
    Node& a = add();
    Node& b = add();
    Stream& other = establish(a, add());
    b.pause();
    Endpoint& dialed = **a->connect(b.address(), bytes_of("hello"));
    run_for(4 * kMillisecond);
    a.device().options().manual = true;
    other.send(16, 1000);
    b.resume();
    run_for(6 * kMillisecond);
    a.device().options().manual = false;
    a.resume();
    EXPECT_TRUE(wait([&] { return dialed.connected(); }, 4 * kMillisecond));
}

TEST_F(Corner, PartsFindTheirPeerAsTheFirstPacketsAfterAnIdleTime) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_TRUE(wait([&] { return a->stats().active_endpoints == 0; }));
    ASSERT_EQ(ab->am_eager(kTextId, buffer(3 * ab->max_message())), Status::kOk);
    EXPECT_EQ(flush(ab.endpoint()), Status::kOk);
    EXPECT_EQ(ab->stats().resends, 0U);
}

TEST_F(Corner, PartsThatFoundNoBufferCountAgainstTheHeapBeforeTheNextProgress) {
    config.mtu = 1024;
    config.tx_buffers = 12;
    config.tx_overflow = 0;
    Node& a = add();
    Stream& ab = establish(a, add());
    ab.send(4, kMaxEager);  // opens the congestion window
    ASSERT_TRUE(deliver(ab));
    a.pause();
    a.device().options().manual = true;
    ASSERT_EQ(ab.try_send(30'000), Status::kOk);
    a.device().options().manual = false;
    run_for(kMillisecond);
    EXPECT_EQ(ab.try_send(30'000), Status::kNoResource);
}

}  // namespace
}  // namespace uct_ud::test
