// What deferring ACKs saves among many peers, and that it does not slow recovery.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class DeferredAcks : public WireTest {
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

TEST_F(DeferredAcks, RequestsAndRepliesAmongManyPeersNeedFewOtherPackets) {
    start(64, true);
    const std::uint64_t before = net().counters().sent;
    send(5000);
    EXPECT_LE(net().counters().sent - before, 2 * 5000 * 11 / 10);
}

TEST_F(DeferredAcks, TheFirstMessageAfterAPauseIsDeferredLikeAnyOther) {
    start(9, true);
    send(2000);
    run_for(kMillisecond);
    Stream& quiet = *streams.back();
    streams.pop_back();
    send(20'000);
    const std::uint64_t before = client->stats().probes_sent;
    server.on_message = [&quiet, reply = server.on_message](Message& request) {
        if (&request.endpoint() != quiet.peer()) reply(request);
    };
    ASSERT_EQ(quiet.try_send(), Status::kOk);
    send(3000);
    EXPECT_EQ(quiet->flush(), Status::kOk);
    EXPECT_EQ(client->stats().probes_sent, before);
}

TEST_F(DeferredAcks, MessagesToMorePeersThanThereAreBuffersSurviveLoss) {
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

TEST_F(DeferredAcks, ALostReplyOfABusyServerIsRepairedSoonAfterTheClientPauses) {
    start(64, true);
    send(1000);
    run_for(3 * kMicrosecond);
    watch(Fate::kDrop, server, Type::kMessage);
    send(1);
    EXPECT_TRUE(wait([&] { return client.texts.size() == 1001; }, 60 * kMicrosecond));
    EXPECT_EQ(server->stats().resends, 1U);
}

TEST_F(DeferredAcks, ALostLastPacketIsRepairedThoughOtherPeersKeepTheSenderBusy) {
    Stream& quiet = establish(client, server);
    start(8, true);
    send(100);
    watch(Fate::kDrop, client, Type::kMessage);
    ASSERT_EQ(quiet.try_send(), Status::kOk);
    send(2000);
    EXPECT_TRUE(quiet.is_delivered());
}

TEST_F(DeferredAcks, ABacklogOfControlPacketsCutsNoCredit) {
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

TEST_F(DeferredAcks, OneWayMessagesToManyPeersAreAcknowledgedByReceipts) {
    start(200, false);
    send(20'000);
    watch();
    send(200);
    EXPECT_GE(sent(server, Type::kReceipt).size(), 190U);
    EXPECT_LE(client->stats().tx_buffers_in_use, 10U);
}

}  // namespace
}  // namespace uct_ud::test
