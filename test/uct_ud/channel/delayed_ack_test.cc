// What delaying ACKs saves among many peers, and how long it can hold up a repair.
#include "support/fixtures.h"
#include "uct_ud/api/stepping.h"

namespace uct_ud::test {
namespace {

class DelayedAcks : public WireTest {
  protected:
    /// Connects, and has the client send one message each microsecond, to each peer in turn.
    void start(std::size_t peers, bool replies) {
        while (streams.size() < peers) streams.push_back(&connect(client, server));
        run_for(10 * kMillisecond);
        if (!replies) return;
        server.on_message = [](Message& request) {
            EXPECT_EQ(request.endpoint().am_short(kTextId, {}), Status::kOk);
        };
    }
    void send(std::size_t count) {
        for (; count > 0; --count, run_for(kMicrosecond)) {
            ASSERT_EQ(streams[next++ % streams.size()]->try_send(), Status::kOk);
        }
    }

    Node& client = add();
    Node& server = add();
    std::vector<Stream*> streams;
    std::size_t next = 0;
};

TEST_F(DelayedAcks, RequestsAndRepliesAmongManyPeersNeedFewOtherPackets) {
    start(64, true);
    send(500);
    const std::uint64_t before = net().counters().sent;
    send(5000);
    EXPECT_LE(net().counters().sent - before, 2 * 5000 * 11 / 10);
}

TEST_F(DelayedAcks, TheFirstMessageAfterAPauseNeedsNoProbe) {
    start(9, false);
    send(2000);
    run_for(kMillisecond);
    Stream& quiet = *streams.back();
    streams.pop_back();
    send(20'000);
    const std::uint64_t before = client->stats().probes_sent;
    ASSERT_EQ(quiet.try_send(), Status::kOk);
    send(3000);
    EXPECT_EQ(quiet->flush(), Status::kOk);
    EXPECT_EQ(client->stats().probes_sent, before);
}

TEST_F(DelayedAcks, MessagesToMorePeersThanThereAreBuffersSurviveLoss) {
    config.tx_buffers = 64;
    Node& small = add();
    while (streams.size() < 300) streams.push_back(&connect(small, server));
    run_for(10 * kMillisecond);
    server.pause();
    net().faults().loss = 0.05;
    send(streams.size());
    server.resume();
    for (Stream* stream : streams) stream->send(20);
    for (Stream* stream : streams) ASSERT_TRUE(deliver(*stream));
    EXPECT_TRUE(buffers_return(small));
}

TEST_F(DelayedAcks, ALostReplyIsRepairedWithinTheDelayThatItsReceiverHasTold) {
    start(64, true);
    send(5000);
    watch();
    ASSERT_EQ(streams[next % streams.size()]->endpoint().check(), Status::kInProgress);
    send(streams.size());
    const Nanos told = sent(client, Type::kAckRequest).at(0).control().value().report.ack_delay;
    run_for(3 * kMicrosecond);
    watch(Fate::kDrop, server, Type::kMessage);
    send(1);
    EXPECT_TRUE(wait([&] { return client.texts.size() == next; }, told + 30 * kMicrosecond));
    EXPECT_EQ(server->stats().resends, 1U);
}

TEST_F(DelayedAcks, ALostLastPacketIsRepairedThoughOtherPeersKeepTheSenderBusy) {
    Stream& quiet = establish(client, server);
    start(8, true);
    send(2000);
    watch(Fate::kDrop, client, Type::kMessage);
    ASSERT_EQ(quiet.try_send(), Status::kOk);
    send(100 + 4 * streams.size());
    EXPECT_TRUE(quiet.is_delivered());
}

TEST_F(DelayedAcks, AnIdleSenderWaitsForTheDelayOfABusyReceiver) {
    Node& idle = add();
    Stream& rare = establish(idle, server);
    start(64, false);
    send(3000);
    const std::uint64_t before = idle->stats().probes_sent;
    for (int messages = 0; messages < 3; ++messages) {
        ASSERT_EQ(rare.try_send(), Status::kOk);
        send(1000);
        EXPECT_EQ(rare->stats().unacknowledged, 0U);
    }
    EXPECT_EQ(idle->stats().probes_sent, before);
}

TEST_F(DelayedAcks, AFlushDoesNotWaitForTheDelayOfABusyPeer) {
    start(400, false);
    send(20'000);
    ASSERT_EQ(streams[0]->try_send(), Status::kOk);
    EXPECT_EQ(flush(streams[0]->endpoint(), 20 * kMicrosecond), Status::kOk);
}

TEST_F(DelayedAcks, ACompletionDoesNotWaitForADelayThatWasGrantedBeforeIt) {
    start(400, false);
    send(20'000);
    Stream& stream = *streams[0];
    ASSERT_EQ(stream->check(), Status::kInProgress);
    ASSERT_EQ(stream.try_send(), Status::kOk);
    run_for(20 * kMicrosecond);
    ASSERT_EQ(stream.try_send(), Status::kOk);
    const Memory source = memory(client, 100);
    Done& sent = done();
    ASSERT_EQ(stream.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    EXPECT_EQ(wait(sent, 50 * kMicrosecond), Status::kOk);
}

TEST_F(DelayedAcks, AFlushOfTheInterfaceAsksForWhatIsSentWhileItWaits) {
    start(400, false);
    send(20'000);
    Done& flushed = done();
    ASSERT_EQ(client->flush(&flushed), Status::kInProgress);
    send(streams.size());
    EXPECT_EQ(wait(flushed, kMillisecond), Status::kOk);
}

TEST_F(DelayedAcks, OneBurstOfLossOnOneConnectionDoesNotEndTheDelayOfAll) {
    start(400, false);
    send(20'000);
    watch(Fate::kDrop, client, Type::kMessage, 5);
    streams[0]->send(6);
    const std::uint64_t before = net().counters().sent;
    send(8000);
    EXPECT_LE(net().counters().sent - before, 8000 * 5 / 4);
}

TEST_F(DelayedAcks, ASleeperIsNotWokenWhileTheDeviceHoldsASignaledPost) {
    start(1, false);
    client.pause();
    client.device().options().manual = true;
    const Memory source = memory(client, 100);
    ASSERT_EQ(streams[0]->try_send_from(source.bytes, source.region, &done()), Status::kInProgress);
    while (client->arm() != Status::kOk) client.host().progress();
    EXPECT_GT(time_until_wake_up(client.iface()), 0);
    client.device().options().manual = false;
}

TEST_F(DelayedAcks, AReceiverAcknowledgesBeforeItSleeps) {
    start(1, false);
    send(1);
    run_for(kMillisecond);
    server.pause();
    send(1);
    run_for(3 * kMicrosecond);
    while (server.host().progress() > 0) continue;
    const std::uint64_t before = server->stats().acks_sent;
    ASSERT_EQ(server->arm(), Status::kOk);
    EXPECT_EQ(server->stats().acks_sent, before + 1);
    EXPECT_GT(time_until_wake_up(server.iface()), kMillisecond);
}

TEST_F(DelayedAcks, ABacklogOfControlPacketsCutsNoCredit) {
    start(400, true);
    send(20'000);
    run_for(100 * kMicrosecond);
    server.pause();
    for (Stream* stream : streams)
        ASSERT_EQ(stream->endpoint().check(nullptr), Status::kInProgress);
    run_for(10 * kMicrosecond);
    watch();
    server.resume();
    run_for(100 * kMicrosecond);
    const std::vector<Packet> acks = sent(server, Type::kAck);
    ASSERT_GE(acks.size(), streams.size());
    EXPECT_GE(acks.back().control().value().report.credit, 24);
}

TEST_F(DelayedAcks, OneWayMessagesToManyPeersShareTheirAcks) {
    start(200, false);
    send(20'000);
    const std::uint64_t before = net().counters().sent;
    send(20'000);
    EXPECT_LE(net().counters().sent - before, 20'000 * 5 / 4);
    EXPECT_EQ(client->stats().probes_sent, 0U);
}

}  // namespace
}  // namespace uct_ud::test
