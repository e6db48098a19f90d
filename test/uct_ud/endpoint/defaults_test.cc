// Ordinary programs with default settings, in virtual time. None may lose a message or hang.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Defaults : public WireTest {
  protected:
    static constexpr Nanos kPeerTimeout = Config{}.peer_timeout.count();

    /// The application stays out of the library for `duration`.
    void leave(Node& node, Nanos duration = 100 * kPeerTimeout) {
        node.host().set_polling(config.background_progress ? sim::Polling::kBackground
                                                           : sim::Polling::kPaused);
        net().after(duration, [&node] { node.resume(); });
    }
    void listen_to_log(Node& node) {
        const Iface::LogHandler record = [](void* lines, LogLevel /*level*/, const char* text) {
            static_cast<Texts*>(lines)->emplace_back(text);
        };
        node->set_log_handler(LogLevel::kWarning, record, &log);
    }
    /// Has `node` accept a large message into a buffer of this size.
    Done& accept_offer(Node& node, std::size_t size) {
        Done& placed = done();
        node.on_offer = [&placed, into = buffer(size)](Message& /*header*/, Offer& offer) {
            EXPECT_EQ(offer.accept(into, placed), Status::kInProgress);
        };
        return placed;
    }

    Texts log;
    Node& client = add();
    Node& server = add();
};

TEST_F(Defaults, AProcessThatStaysOutOfTheLibraryDoesNotLookDead) {
    Stream& requests = establish(client, server);
    leave(client, 10 * kPeerTimeout);
    Stream& replies = reverse(requests);
    replies.send(1);
    run_for(11 * kPeerTimeout);
    EXPECT_TRUE(replies.is_delivered());
    requests.send(1);
    EXPECT_TRUE(deliver(requests));
    EXPECT_TRUE(client.failures.empty() && server.failures.empty());
}

TEST_F(Defaults, AClientThatOnlyWaitsLearnsThatItsServerHasDied) {
    establish(client, server);
    server.kill();
    EXPECT_EQ(wait_for_failure(client, 2 * kPeerTimeout + kPeerTimeout / 4), Status::kTimedOut);
}

TEST_F(Defaults, KeepaliveFollowsThePeerTimeout) {
    config.peer_timeout = 100ms;
    Node& impatient = add();
    establish(impatient, server);
    server.kill();
    EXPECT_EQ(wait_for_failure(impatient, 225 * kMillisecond), Status::kTimedOut);
}

TEST_F(Defaults, KeepaliveCostsOneProbeForEachConnectionAndPeerTimeout) {
    constexpr std::uint64_t kConnections = 300;
    for (std::uint64_t i = 0; i < kConnections; ++i) connect(client, server);
    run_for(kSecond);
    const std::uint64_t before = net().counters().sent;
    run_for(10 * kPeerTimeout);
    EXPECT_GE(net().counters().sent - before, 2 * kConnections * 8);
    EXPECT_LE(net().counters().sent - before, 2 * kConnections * 12);
}

TEST_F(Defaults, MessagesSentJustBeforeACloseReachABusyServer) {
    leave(server, 2 * kSecond);
    Stream& stream = connect(client, server);
    ASSERT_EQ(stream.fill_window(), 16U);
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_TRUE(stream.is_delivered());
}

TEST_F(Defaults, ACloseGoesOnWhileThePeerTakesData) {
    constexpr std::size_t kSize = 16 << 20;
    options.link.gigabits = 0.002;
    Node& slow = add();
    Done& placed = accept_offer(slow, kSize);
    ASSERT_EQ(connect(client, slow)->am_large(kTextId, {}, {buffer(kSize)}, nullptr),
              Status::kInProgress);
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_GT(now(), 2 * kPeerTimeout);
    EXPECT_EQ(wait(placed), Status::kOk);
}

TEST_F(Defaults, ACloseThatGetsNowhereGivesUpAfterThePeerTimeoutAndTellsTheLogAndThePeer) {
    Stream& stream = establish(client, server);
    listen_to_log(client);
    ASSERT_EQ(stream->am_large(kTextId, {}, {buffer(100)}, nullptr), Status::kInProgress);
    const Nanos start = now();
    EXPECT_EQ(client.close(), Status::kCanceled);
    EXPECT_NEAR(static_cast<double>(now() - start), kPeerTimeout, kSecond);
    ASSERT_EQ(log.size(), 1U);
    EXPECT_TRUE(contains(log[0], "may not have arrived")) << log[0];
    ASSERT_EQ(wait_for_failure(server), Status::kClosedByPeer);
    EXPECT_TRUE(contains(server.failures[0].message, "gave up")) << server.failures[0].message;
}

TEST_F(Defaults, ACloseDoesNotWaitForEverOnAPeerThatNeverComesBack) {
    Stream& stream = establish(client, server);
    leave(server);
    stream.send(1);
    EXPECT_EQ(client.close(), Status::kCanceled);
    EXPECT_LT(now(), kPeerTimeout + kSecond);
}

TEST_F(Defaults, AGracefulCloseDeliversALargeReplyThoughTheClientSendsMore) {
    constexpr std::size_t kSize = 1 << 20;
    Done& placed = accept_offer(client, kSize);
    Done& closed = done();
    server.on_message = [&](Message& request) {
        Endpoint& endpoint = request.endpoint();
        EXPECT_EQ(endpoint.am_large(kTextId, {}, {buffer(kSize)}, nullptr), Status::kInProgress);
        EXPECT_EQ(endpoint.close(CloseMode::kGraceful, &closed), Status::kInProgress);
    };
    net().faults() = {.loss = 0.05, .reorder = 0.1};
    Stream& requests = connect(client, server);
    requests.send(100);
    EXPECT_EQ(wait(placed), Status::kOk);
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(requests.received(), 1U);
    EXPECT_EQ(flush(requests.endpoint()), Status::kClosedByPeer);
}

/// The server's background progress has taken 100 messages, which the client flushes.
class TakenInTheBackground : public Defaults {
  protected:
    TakenInTheBackground() {
        server.host().set_polling(sim::Polling::kBackground);
        stream.send(100);
        run_for(kSecond);
        EXPECT_EQ(stream.backlog(), 0U);
        EXPECT_EQ(stream->flush(&flushed), Status::kInProgress);
        run_for(3 * kPeerTimeout);
        EXPECT_FALSE(flushed.fired);
    }

    Stream& stream = establish(client, server);
    Done& flushed = done();
};

TEST_F(TakenInTheBackground, AFlushSucceedsOnceTheHandlerHasThemAll) {
    watch(Fate::kDrop, server, Type::kAck);
    server.resume();
    EXPECT_EQ(wait(flushed, kSecond), Status::kOk);
    EXPECT_TRUE(stream.is_delivered());
}

TEST_F(TakenInTheBackground, AFlushFailsIfTheReceiverClosesItsInterface) {
    listen_to_log(server);
    EXPECT_EQ(server.close(), Status::kOk);
    EXPECT_EQ(wait(flushed), Status::kClosedByPeer);
    EXPECT_EQ(stream->stats().unacknowledged, 100U);
    EXPECT_EQ(log.size(), 1U);
}

TEST_F(TakenInTheBackground, AFlushFailsIfAHandlerClosesTheEndpointPartway) {
    server.on_message = [&](Message& message) {
        if (stream.received() < 41) return;
        EXPECT_EQ(message.endpoint().close(), Status::kOk);
    };
    server.resume();
    EXPECT_EQ(wait(flushed), Status::kClosedByPeer);
    EXPECT_EQ(stream->stats().unacknowledged, 60U);
}

TEST_F(TakenInTheBackground, AFlushFailsIfTheyHaveNoHandler) {
    server->set_handler(kStreamId, nullptr, nullptr);
    server.resume();
    EXPECT_EQ(wait(flushed), Status::kNoHandler);
}

}  // namespace
}  // namespace uct_ud::test
