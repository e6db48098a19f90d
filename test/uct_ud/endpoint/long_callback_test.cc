// A process whose callbacks take long is alive, to its peers and to newcomers.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

constexpr Nanos kPeerTimeout = 100 * kMillisecond;

class LongCallbacks : public WireTest {
  protected:
    LongCallbacks() { config.peer_timeout = std::chrono::nanoseconds{kPeerTimeout}; }

    static std::string text_of(std::span<const std::byte> data) {
        return {reinterpret_cast<const char*>(data.data()), data.size()};
    }
    static Status say(Endpoint& endpoint, std::string_view text) {
        return endpoint.am_short(kTextId, std::as_bytes(std::span{text}));
    }
};

TEST_F(LongCallbacks, ANewcomerConnectsDuringOneHandlerOfManyTimeouts) {
    Node& server = add();
    Node& client = add();
    Node& newcomer = add();
    Endpoint& first = establish(client, server).endpoint();
    server.on_message = [&](Message& message) {
        if (text_of(message.data()) != "slow") return;
        Endpoint& second = connect(newcomer, server).endpoint();
        EXPECT_EQ(say(second, "hello"), Status::kOk);
        server.host().compute(10 * kPeerTimeout);
        EXPECT_TRUE(second.connected()) << second.error().message();
        EXPECT_EQ(text_of(message.data()), "slow");
    };
    ASSERT_EQ(say(first, "slow"), Status::kOk);
    ASSERT_EQ(say(first, "next"), Status::kOk);
    ASSERT_TRUE(wait([&] { return server.texts.size() == 3; }));
    EXPECT_EQ(server.texts, (Texts{"slow", "next", "hello"}));
    EXPECT_TRUE(client.failures.empty() && newcomer.failures.empty());
    EXPECT_EQ(client->stats().resends, 0U) << "the rest of the interrupted poll was dropped";
}

TEST_F(LongCallbacks, ABacklogOfManyTimeoutsFailsNoClient) {
    constexpr std::size_t kClients = 200;
    Node& server = add();
    Node& clients = add();
    std::vector<Endpoint*> endpoints;
    endpoints.reserve(kClients);
    while (endpoints.size() < kClients) endpoints.push_back(&establish(clients, server).endpoint());
    server.on_message = [&](Message& /*message*/) { server.host().compute(kPeerTimeout / 10); };
    for (Endpoint* endpoint : endpoints) ASSERT_EQ(say(*endpoint, "work"), Status::kOk);
    ASSERT_TRUE(wait([&] { return server.texts.size() == kClients; }));
    EXPECT_TRUE(clients.failures.empty());
}

TEST_F(LongCallbacks, AnotherClientsMessageDoesNotWaitForAWholeBacklog) {
    Node& server = add();
    Endpoint& heavy = establish(add(), server).endpoint();
    Endpoint& light = establish(add(), server).endpoint();
    server.host().set_polling(sim::Polling::kBackground);
    for (int sent = 0; sent < 500; run_for(20 * kMicrosecond)) {
        sent += say(heavy, "heavy") == Status::kOk ? 1 : 0;
    }
    ASSERT_EQ(say(light, "light"), Status::kOk);
    run_for(kMillisecond);
    server.host().progress();
    ASSERT_GE(server.texts.size(), 2U);
    EXPECT_EQ(server.texts[1], "light");
    EXPECT_LE(server.texts.size(), 128U) << "one call ran the whole backlog";
    server.host().resume();
    EXPECT_TRUE(wait([&] { return server.texts.size() == 501; }));
}

TEST_F(LongCallbacks, AMessageThatCouldBeKeptInPlaceStillCanAfterTheSparesAreUsedUp) {
    options.device.rx_spares = 2;
    Node& server = add();
    Endpoint& endpoint = establish(add(), server).endpoint();
    server.on_message = [&](Message& message) {
        if (server.texts.size() > 1) return;
        ASSERT_TRUE(message.keeps_in_place());
        for (int i = 0; i < 8; ++i) ASSERT_EQ(say(endpoint, "more"), Status::kOk);
        server.host().compute(kMillisecond);
        EXPECT_TRUE(message.keeps_in_place());
        const KeptMessage kept = message.keep();
        EXPECT_EQ(text_of(kept.data), "first");
        kept.descriptor->release();
    };
    ASSERT_EQ(say(endpoint, "first"), Status::kOk);
    ASSERT_TRUE(wait([&] { return server.texts.size() == 9; }));
    EXPECT_TRUE(buffers_return(server));
}

TEST_F(LongCallbacks, PrivateDataOutlivesARejectionThatArrivesUnderTheAcceptHandler) {
    Node& server = add();
    Node& client = add();
    const std::string request(100, 'A');
    const auto connected = client->connect(server.address(), std::as_bytes(std::span{request}));
    ASSERT_TRUE(connected);
    server.on_accept = [&](Endpoint& endpoint) {
        const auto shown = endpoint.private_data();
        EXPECT_EQ((*connected)->reject(std::as_bytes(std::span{"no", 2})), Status::kOk);
        server.host().compute(kMillisecond);
        EXPECT_EQ(text_of(shown), request);
    };
    server.on_error = [](Endpoint& endpoint) { EXPECT_EQ(text_of(endpoint.private_data()), "no"); };
    EXPECT_EQ(wait_for_failure(server), Status::kRejected);
}

TEST_F(LongCallbacks, AClosedEndpointIsFreedAfterItsLastRequestHasTakenLongToEnd) {
    struct SlowRequest : PendingRequest {
        Node* node;
    };
    const auto compute = [](PendingRequest& self, Status turn) {
        static_cast<SlowRequest&>(self).node->host().compute(kPeerTimeout);
        return turn;
    };
    Node& client = add();
    Stream& stream = establish(client, add());
    stream.fill_window();
    SlowRequest slow{{compute}, &client};
    ASSERT_EQ(stream->add_pending(slow), Status::kOk);
    ASSERT_EQ(stream->close(CloseMode::kCancel), Status::kInProgress);
    EXPECT_TRUE(wait([&] { return client->stats().endpoints == 0; }));
}

TEST_F(LongCallbacks, ABacklogOfShortHandlersDoesNotStopThePolling) {
    Node& server = add();
    Stream& heavy = establish(add(), server);
    server.host().set_polling(sim::Polling::kBackground);
    heavy.send(900);
    run_for(10 * kMillisecond);
    server.pause();
    Stream& newcomer = connect(add(), server);
    for (int calls = 0; calls < 3; ++calls) {
        run_for(10 * kMicrosecond);
        server.host().progress();
    }
    EXPECT_TRUE(newcomer->connected());
    EXPECT_LT(heavy.received(), 800U);
}

}  // namespace
}  // namespace uct_ud::test
