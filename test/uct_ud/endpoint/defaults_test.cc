// Ordinary programs with default settings, in virtual time. None may lose a message or hang.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Defaults : public WireTest {
  protected:
    static inline const Nanos kPeerTimeout = Config{}.peer_timeout.count();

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

TEST_F(Defaults, AClosedEndpointKeepsItsLargeMessageForAPeerThatComputes) {
    Stream& stream = establish(client, server);
    leave(server, 3 * kPeerTimeout);
    Done& placed = accept_offer(server, 100'000);
    Done& closed = done();
    ASSERT_EQ(stream->am_large(kTextId, {}, {buffer(100'000)}, nullptr), Status::kInProgress);
    ASSERT_EQ(stream->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    run_for(4 * kPeerTimeout);
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(wait(placed), Status::kOk);
}

TEST_F(Defaults, KeepaliveLeavesNothingBehindWhileTheApplicationIsAway) {
    for (int i = 0; i < 100; ++i) establish(client, server);
    leave(client);
    leave(server);
    run_for(10 * kPeerTimeout + kPeerTimeout / 2);
    EXPECT_EQ(client->stats().active_endpoints + server->stats().active_endpoints, 0U);
}

TEST_F(Defaults, RepliesThatCameBeforeAFailureAreDeliveredBeforeItsCompletions) {
    Stream& requests = establish(client, server);
    Stream& replies = reverse(requests);
    Done& flushed = done();
    leave(client, 3 * kPeerTimeout);
    replies.send(1);
    run_for(kSecond);
    server.kill();
    requests.send(1);
    ASSERT_EQ(requests->flush(&flushed), Status::kInProgress);
    client.on_message = [&](Message& /*reply*/) { EXPECT_FALSE(flushed.fired); };
    run_for(4 * kPeerTimeout);
    EXPECT_TRUE(replies.is_delivered());
    EXPECT_EQ(wait(flushed), Status::kTimedOut);
}

/// Only the client's background progress has seen that its message was lost with the server.
class LostInTheBackground : public Defaults {
  protected:
    LostInTheBackground() {
        server.kill();
        stream.send(1);
        leave(client);
        run_for(2 * kPeerTimeout);
    }

    Stream& stream = establish(client, server);
    Done& result = done();
};

TEST_F(LostInTheBackground, ClosingTheInterfaceFails) {
    EXPECT_EQ(client.close(), Status::kTimedOut);
}

TEST_F(LostInTheBackground, ClosingTheEndpointFails) {
    ASSERT_EQ(stream->close(CloseMode::kGraceful, &result), Status::kInProgress);
    client.resume();
    EXPECT_EQ(wait(result), Status::kTimedOut);
}

TEST_F(LostInTheBackground, AFlushOfTheInterfaceWaitsForTheErrorHandler) {
    ASSERT_EQ(client->flush(&result), Status::kInProgress);
    client.resume();
    EXPECT_EQ(wait(result), Status::kOk);
    EXPECT_EQ(client.failures.size(), 1U);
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
