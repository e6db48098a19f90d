// Making endpoints, and what they and their interface tell about themselves.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Connections);

TEST_P(Connections, AcceptRunsOnceBeforeTheFirstMessage) {
    Node& a = add();
    Node& b = add();
    int tag = 0;
    b.on_accept = [&](Endpoint& endpoint) {
        EXPECT_TRUE(endpoint.connected());
        EXPECT_EQ(endpoint.user_data(), nullptr);
        endpoint.set_user_data(&tag);
    };
    b.on_message = [&](Message& message) { EXPECT_EQ(message.endpoint().user_data(), &tag); };
    Stream& ab = connect(a, b);
    ab.send(5);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(b.accepted, std::vector{ab.peer()});
    EXPECT_TRUE(a.accepted.empty());
    EXPECT_EQ(&ab.peer()->iface(), &b.iface());
    EXPECT_TRUE(ab.peer()->peer_address() == a.address());
    EXPECT_TRUE(ab->peer_address() == b.address());
}

TEST_P(Connections, AcceptRunsWithoutAnyMessage) {
    Node& a = add();
    Node& b = add();
    EXPECT_EQ(flush(connect(a, b).endpoint()), Status::kOk);
    EXPECT_TRUE(wait([&] { return b.accepted.size() == 1; }));
}

TEST_P(Connections, AServerNeedsNoAcceptHandler) {
    Node& a = add();
    Node& b = add();
    b->set_accept_handler(nullptr, nullptr);
    EXPECT_EQ(establish(a, b).received(), 1U);
}

TEST_P(Connections, CrossedConnectsShareOneConnection) {
    Node& a = add();
    Node& b = add();
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    ab.send(10);
    ba.send(10);
    ASSERT_TRUE(deliver(ab));
    ASSERT_TRUE(deliver(ba));
    EXPECT_EQ(ab.peer(), &ba.endpoint());
    EXPECT_EQ(ba.peer(), &ab.endpoint());
    EXPECT_EQ(a->stats().endpoints, 1U);
    EXPECT_EQ(b->stats().endpoints, 1U);
}

TEST_P(Connections, ALaterConnectAdoptsThePeersEndpoint) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = establish(b, a);
    EXPECT_EQ(&ba.endpoint(), ab.peer());
    ASSERT_FALSE(is_error(ab->close()));
    ASSERT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    run_for(5 * kMillisecond);
    EXPECT_EQ(b->stats().endpoints, 1U);
    EXPECT_EQ(ba->status(), Status::kClosedByPeer);
}

TEST_P(Connections, FurtherConnectsAreIndependent) {
    Node& a = add();
    Node& b = add();
    Stream& first = establish(a, b);
    Stream& second = establish(a, b);
    EXPECT_NE(&first.endpoint(), &second.endpoint());
    EXPECT_NE(first.peer(), second.peer());
    EXPECT_EQ(a->stats().address_handles, 1U);
    ASSERT_FALSE(is_error(first->close()));
    ASSERT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    second.send(10);
    EXPECT_TRUE(deliver(second));
}

TEST_P(Connections, ReconnectingWorksAtOnceAndLeavesNothingBehind) {
    Node& a = add();
    Node& b = add();
    for (int round = 0; round < 50; ++round) {
        Stream& ab = connect(a, b);
        ab.send(2);
        ASSERT_TRUE(deliver(ab));
        ASSERT_FALSE(is_error(ab->close()));
    }
    EXPECT_TRUE(wait([&] { return a->stats().endpoints + b->stats().endpoints == 0; }));
    EXPECT_TRUE(wait([&] { return a->stats().address_handles + b->stats().address_handles == 0; }));
    EXPECT_EQ(b.failures.size(), 50U);
    EXPECT_TRUE(a.failures.empty());
}

TEST_P(Connections, EndpointsPairByTheirAddresses) {
    Node& a = add();
    Node& b = add();
    Stream& ab = stream(a, **a->create_endpoint(), b);
    Stream& ba = stream(b, **b->create_endpoint(), a);
    EXPECT_TRUE(ab->peer_address() == Address{});
    EXPECT_FALSE(ab->address() == a.address());

    ASSERT_EQ(ab->connect(ba->address()).status(), Status::kOk);
    ab.send(10);
    run_for(5 * kMillisecond);
    EXPECT_FALSE(ab->connected());
    EXPECT_EQ(ab.received(), 0U);

    ASSERT_EQ(ba->connect(ab->address()).status(), Status::kOk);
    ba.send(10);
    ASSERT_TRUE(deliver(ab));
    ASSERT_TRUE(deliver(ba));
    EXPECT_EQ(ab.peer(), &ba.endpoint());
    EXPECT_TRUE(ab->peer_address() == b.address());
    EXPECT_TRUE(a.accepted.empty() && b.accepted.empty());
}

TEST_P(Connections, APairingThatIsNotReturnedTimesOut) {
    config.peer_timeout = 100ms;
    Node& a = add();
    Node& b = add();
    Endpoint* mine = *a->create_endpoint();
    ASSERT_EQ(mine->connect((*b->create_endpoint())->address()).status(), Status::kOk);
    EXPECT_EQ(wait_for_failure(a), Status::kTimedOut);
}

TEST_P(Connections, TheWrongKindOfAddressIsRefused) {
    Node& a = add();
    Node& b = add();
    Endpoint* mine = *a->create_endpoint();
    Endpoint* theirs = *b->create_endpoint();
    EXPECT_EQ(a->connect(Address{}).status(), Status::kInvalidArgument);
    EXPECT_EQ(a->connect(theirs->address()).status(), Status::kInvalidArgument);
    EXPECT_EQ(mine->connect(Address{}).status(), Status::kInvalidArgument);
    EXPECT_EQ(mine->connect(b.address()).status(), Status::kInvalidArgument);
    ASSERT_EQ(mine->connect(theirs->address()).status(), Status::kOk);
    EXPECT_EQ(mine->connect(theirs->address()).status(), Status::kInvalidState);
    EXPECT_EQ(a->stats().endpoints, 1U);
}

TEST_P(Connections, AnEndpointThatWasNeverPairedClosesAtOnce) {
    Node& a = add();
    Endpoint* lone = *a->create_endpoint();
    EXPECT_FALSE(lone->connected());
    EXPECT_EQ(lone->close(), Status::kOk);
    EXPECT_TRUE(wait([&] { return a->stats().endpoints == 0; }));
    EXPECT_EQ(a->stats().packets_sent, 0U);
}

TEST_P(Connections, AnAddressSurvivesAsBytes) {
    Node& a = add();
    Node& b = add();
    EXPECT_EQ(a.address().bytes().size(), b.address().bytes().size());
    EXPECT_FALSE(a.address() == b.address());
    std::vector<std::byte> bytes{b.address().bytes().begin(), b.address().bytes().end()};
    ASSERT_LE(bytes.size(), kMaxAddressSize);
    EXPECT_EQ(Address::parse({bytes.data(), bytes.size() - 1}).status(), Status::kInvalidArgument);
    bytes.resize(100);
    const Result<Address> parsed = Address::parse(bytes);
    ASSERT_TRUE(parsed);
    EXPECT_TRUE(*parsed == b.address());
    EXPECT_EQ(flush(**a->connect(*parsed)), Status::kOk);
}

TEST_P(Connections, AnotherKindOfNetworkIsUnreachable) {
    Node& a = add();
    Rig elsewhere{medium() == Medium::kUdp ? Medium::kSim : Medium::kUdp};
    const Address& far = elsewhere.add().address();
    EXPECT_EQ(a->check_reachable(add().address()).status(), Status::kOk);
    EXPECT_EQ(a->check_reachable(far).status(), Status::kUnreachable);
    EXPECT_EQ(a->check_reachable(Address{}).status(), Status::kInvalidArgument);
    EXPECT_EQ(a->connect(far).status(), Status::kUnreachable);
    EXPECT_EQ(a->stats().packets_sent, 0U);
}

TEST_P(Connections, TheEndpointLimitIsReportedOnEitherSide) {
    Node& a = add();
    config.max_endpoints = 2;
    Node& b = add();
    Stream& first = establish(a, b);
    establish(a, b);
    const Result<Endpoint*> local = b->create_endpoint();
    ASSERT_EQ(local.status(), Status::kLimitReached);
    EXPECT_TRUE(contains(local.error().message(), "MAX_ENDPOINTS")) << local.error().message();

    connect(a, b);
    EXPECT_EQ(wait_for_failure(a), Status::kLimitReached);
    EXPECT_GT(b->stats().dropped_refused, 0U);

    ASSERT_FALSE(is_error(first->close()));
    ASSERT_TRUE(wait([&] { return b->stats().endpoints == 1; }));
    EXPECT_EQ(establish(a, b).received(), 1U);
}

TEST_P(Connections, TheSmallerMtuServesBothWays) {
    Node& wide = add();
    config.mtu = 512;
    Node& narrow = add();
    const std::size_t limit = narrow->capabilities().max_message;
    EXPECT_EQ(narrow->capabilities().mtu, 512U);
    ASSERT_GT(wide->capabilities().max_message, limit);

    Stream& down = connect(wide, narrow);
    EXPECT_EQ(down->max_message(), limit);
    EXPECT_EQ(down->am_short(kStreamId, buffer(limit + 1)), Status::kTooLarge);
    down.send(50, Stream::kFull);
    ASSERT_TRUE(deliver(down));
    {
        const Batch batch{wide.iface()};
        down.send(200);
    }
    ASSERT_TRUE(deliver(down));

    Stream& up = reverse(down);
    EXPECT_EQ(up->max_message(), limit);
    EXPECT_EQ(up->max_large_header(), down->max_large_header());
    up.send(50, Stream::kFull);
    EXPECT_TRUE(deliver(up));
    EXPECT_EQ(narrow->stats().device_errors + narrow->stats().dropped_malformed, 0U);
}

TEST_P(Connections, CapabilitiesTellWhatWasGranted) {
    config.tx_queue_depth = 32;
    config.rx_queue_depth = 128;
    const Capabilities& got = add()->capabilities();
    EXPECT_EQ(got.datapath, medium() == Medium::kUdp ? DatapathKind::kUdp : DatapathKind::kVerbs);
    EXPECT_STRNE(got.device, "");
    EXPECT_EQ(got.max_message, got.mtu - wire::kHeaderSize);
    EXPECT_LE(got.max_inline, got.max_message);
    EXPECT_GE(got.max_iov, std::max<std::size_t>(got.max_zero_copy_iov, 1));
    EXPECT_GE(got.max_large, std::size_t{1} << 30U);
    EXPECT_LE(got.tx_queue_depth, 32U);
    EXPECT_LE(got.rx_queue_depth, 128U);
}

TEST_P(Connections, ABadSettingIsNamedByOpen) {
    config.max_window = 5000;
    const Result<Iface::Ptr> opened = Iface::open(config);
    ASSERT_EQ(opened.status(), Status::kInvalidArgument);
    EXPECT_TRUE(contains(opened.error().message(), "max_window")) << opened.error().message();
}

}  // namespace
}  // namespace uct_ud::test
