// What a server decides about its clients: whom it accepts, and when it takes no more.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Admission);

TEST_P(Admission, TheAcceptHandlerSeesPrivateDataBeforeAnyMessage) {
    Node& client = add();
    Node& server = add();
    Texts events;
    server.on_accept = [&](Endpoint& made) { events.push_back(text_of(made.private_data())); };
    server.on_message = [&](Message& message) {
        events.push_back("message " + text_of(message.endpoint().private_data()));
    };
    const std::string longest(kMaxPrivateData, 'x');
    for (const std::string& data : {std::string{"token"}, std::string{}, longest}) {
        events.clear();
        Endpoint& endpoint = **client->connect(server.address(), bytes_of(data));
        EXPECT_TRUE(endpoint.private_data().empty());
        Stream& made = stream(client, endpoint, server);
        EXPECT_EQ(made.try_send(), Status::kNoResource);
        made.send(1);
        ASSERT_TRUE(deliver(made));
        EXPECT_EQ(events, (Texts{data, "message "}));
    }
    EXPECT_EQ(client->connect(server.address(), bytes_of(longest + "x")).status(),
              Status::kTooLarge);
}

TEST_P(Admission, ARejectedClientReadsTheReasonAndNoMessageOfItIsDelivered) {
    Node& client = add();
    Node& server = add();
    const std::string reason{"wrong\0key", 9};
    server.on_accept = [&](Endpoint& made) {
        EXPECT_EQ(made.reject(bytes_of(reason)), Status::kOk);
    };
    Endpoint& endpoint = **client->connect(server.address(), bytes_of("key"));
    Done& verdict = done();
    ASSERT_EQ(endpoint.flush(&verdict), Status::kInProgress);
    Stream& made = stream(client, endpoint, server);
    made.send(5);
    EXPECT_EQ(wait(verdict), Status::kRejected);
    ASSERT_EQ(wait_for_failure(client), Status::kRejected);
    EXPECT_TRUE(contains(client.failures[0].message, "rejected the connection: wrong?key"));
    EXPECT_EQ(text_of(endpoint.private_data()), reason);
    EXPECT_EQ(made.received(), 0U);
    EXPECT_TRUE(wait([&] { return server->stats().endpoints == 0; }));
    EXPECT_TRUE(server.failures.empty());
}

TEST_P(Admission, AReasonThatIsTooLongIsCutAndNeedsNoPrivateData) {
    Node& client = add();
    Node& server = add();
    server.on_accept = [](Endpoint& made) {
        EXPECT_EQ(made.reject(bytes_of(std::string(kMaxPrivateData + 1, 'x'))), Status::kOk);
    };
    Stream& made = connect(client, server);
    made.send(1);
    ASSERT_EQ(wait_for_failure(client), Status::kRejected);
    EXPECT_EQ(text_of(made->private_data()), std::string(kMaxPrivateData, 'x'));
    EXPECT_EQ(made.received(), 0U);
}

TEST_P(Admission, ADrainAnswersExactlyTheRequestsThatItsClientsCountAsDelivered) {
    Node& client = add();
    Node& server = add();
    Stream& requests = establish(client, server);
    Stream& replies = reverse(requests);
    Done& drained = done();
    server.on_message = [&](Message&) {
        replies.send(1);
        if (requests.received() != 4) return;
        EXPECT_EQ(server->drain(&drained), Status::kInProgress);
    };
    {
        const Batch one_packet{client.iface()};
        requests.send(10);
    }
    Done& first = done();
    ASSERT_EQ(requests->flush(&first), Status::kInProgress);
    ASSERT_EQ(wait(drained), Status::kOk);
    requests.send(3);
    Done& second = done();
    ASSERT_EQ(requests->flush(&second), Status::kInProgress);
    ASSERT_TRUE(deliver(replies));
    EXPECT_EQ(server.close(), Status::kOk);

    EXPECT_EQ(wait_for_failure(client), Status::kDrained);
    EXPECT_EQ(first.status, Status::kOk);
    EXPECT_EQ(second.status, Status::kDrained);
    EXPECT_EQ(requests.received(), 11U);
    EXPECT_EQ(replies.received(), 10U);
}

TEST_P(Admission, ADrainWaitsForOffersAndStillSendsLargeReplies) {
    Node& client = add();
    Node& server = add();
    Stream& requests = establish(client, server);
    const auto payload = buffer(300'000);
    fill_pattern(payload, 1);
    Done& sent = done();
    ASSERT_EQ(requests->am_large(kTextId, {}, {payload}, &sent), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return !server.offers.empty(); }));
    Done& drained = done();
    ASSERT_EQ(server->drain(&drained), Status::kInProgress);
    run_for(2 * kMillisecond);
    requests.send(1);  // refused, and ahead of all the segments
    run_for(2 * kMillisecond);
    EXPECT_FALSE(drained.fired);

    const auto stored = buffer(payload.size());
    Done& received = done();
    received.then = [&] {
        EXPECT_EQ(requests.peer()->am_large(kTextId, {}, {stored}, nullptr), Status::kInProgress);
    };
    ASSERT_EQ(server.offers[0].offer->accept(stored, received), Status::kInProgress);
    const auto echo = buffer(payload.size());
    client.on_offer = [&](Message&, Offer& offer) { std::ignore = offer.accept(echo, done()); };
    ASSERT_EQ(wait(drained), Status::kOk);
    EXPECT_TRUE(received.fired);
    EXPECT_EQ(server.close(), Status::kOk);

    EXPECT_EQ(wait_for_failure(client), Status::kDrained);
    EXPECT_EQ(sent.status, Status::kOk);
    EXPECT_TRUE(has_pattern(echo, 1));
    EXPECT_EQ(requests.received(), 1U);
}

TEST_P(Admission, ADrainingInterfaceRefusesNewClientsAndKeepsItsOwnConnections) {
    Node& server = add();
    Node& replica = add();
    Node& late = add();
    Stream& out = establish(server, replica);
    EXPECT_EQ(server->drain(), Status::kOk);
    connect(late, server);
    EXPECT_EQ(wait_for_failure(late), Status::kDrained);
    EXPECT_TRUE(server.accepted.empty());
    Stream& back = reverse(out);
    back.send(20);
    EXPECT_TRUE(deliver(back));
}

TEST_P(Admission, ACloseBeforeTheEndOfADrainDoesNotClaimToHaveDrained) {
    Node& client = add();
    Node& server = add();
    Stream& requests = establish(client, server);
    ASSERT_EQ(requests->am_large(kTextId, {}, {buffer(10)}, nullptr), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return !server.offers.empty(); }));
    Done& drained = done();
    ASSERT_EQ(server->drain(&drained), Status::kInProgress);
    run_for(kMillisecond);
    EXPECT_EQ(server.close(), Status::kOk);
    EXPECT_EQ(drained.status, Status::kCanceled);
    EXPECT_EQ(wait_for_failure(client), Status::kClosedByPeer);
}

using AdmissionOnTheWire = WireTest;

TEST_F(AdmissionOnTheWire, LingerBoundsTheCloseAfterADrainThatSlowAndSilentClientsHoldUp) {
    constexpr Nanos kLinger = 2 * kSecond;
    config.linger = std::chrono::nanoseconds{kLinger};
    Node& server = add();
    options.link.gigabits = 0.001;
    Node& slow = add();
    Node& silent = add();
    const auto reply = buffer(10 << 20);
    slow.on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(buffer(offer.size()), done()), Status::kInProgress);
    };
    for (Node* client : {&slow, &silent}) {
        Stream& replies = reverse(establish(*client, server));
        ASSERT_EQ(replies->am_large(kTextId, {}, {reply}, nullptr), Status::kInProgress);
    }
    silent.pause();
    ASSERT_FALSE(is_error(server->drain()));
    const Nanos start = now();
    EXPECT_TRUE(is_error(server.close()));
    EXPECT_LE(now() - start, 2 * kLinger);
    EXPECT_EQ(wait_for_failure(slow), Status::kClosedByPeer);
}

TEST_F(AdmissionOnTheWire, ClientsHearOfADrainThroughLossAndInTheMiddleOfTheirHandshake) {
    Node& server = add();
    Node& known = add();
    Node& joining = add();
    establish(known, server);
    watch(Fate::kDrop, server, Type::kConnectReply, 1000);
    connect(joining, server);
    ASSERT_TRUE(wait([&] { return server->stats().endpoints == 2; }));
    net().block(server.host(), known.host());
    net().block(joining.host(), server.host());
    net().after(100 * kMillisecond, [this] { net().heal(); });
    ASSERT_FALSE(is_error(server->drain()));
    run_for(kMillisecond);
    EXPECT_EQ(wait_for_failure(joining, kMillisecond), Status::kDrained);
    EXPECT_EQ(server.close(), Status::kOk);
    EXPECT_EQ(wait_for_failure(known), Status::kDrained);
}

}  // namespace
}  // namespace uct_ud::test
