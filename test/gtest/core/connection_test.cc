// Making endpoints, and what they and their interface tell about themselves.
#include <poll.h>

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
    EXPECT_EQ(down.try_send(limit + 1), Status::kTooLarge);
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

TEST_P(Connections, StatsFollowTheTraffic) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.pause();
    ab.send(3, Stream::kFull);
    EXPECT_EQ(ab->stats().unacknowledged, 3U);
    EXPECT_GE(a->stats().tx_buffers_in_use, 3U);
    EXPECT_EQ(a->stats().active_endpoints, 1U);
    b.resume();
    ab.send(100, Stream::kFull);
    ASSERT_TRUE(deliver(ab));

    const EndpointStats stats = ab->stats();
    EXPECT_EQ(stats.unacknowledged, 0U);
    EXPECT_GT(stats.min_rtt_ns, 0U);
    EXPECT_GE(stats.rtt_ns, stats.min_rtt_ns);
    EXPECT_GT(stats.window, 0U);
    EXPECT_GT(stats.credit, 0U);
    EXPECT_GT(a->stats().packets_sent, 104U);
    EXPECT_GT(b->stats().packets_received, 104U);
    EXPECT_GT(b->stats().acks_sent, 0U);
    EXPECT_GT(a->stats().endpoint_bytes, 0U);
    EXPECT_TRUE(
        wait([&] { return a->stats().active_endpoints + b->stats().active_endpoints == 0; }));
    ab.send(10);
    EXPECT_TRUE(deliver(ab));
}

TEST(StatFields, ListEveryFieldOnce) {
    const auto expect_complete = []<class Stats>(std::span<const StatField<Stats>> fields) {
        Stats marks;
        std::map<std::string, int> names;
        for (const auto& field : fields) {
            EXPECT_EQ(++(marks.*field.member), 1U) << field.name;
            EXPECT_EQ(++names[field.name], 1) << field.name;
        }
        EXPECT_EQ(fields.size(), sizeof(Stats) / sizeof(std::uint64_t));
    };
    expect_complete(iface_stat_fields());
    expect_complete(endpoint_stat_fields());
}

TEST_P(Connections, ADumpNamesThePeerAndChangesWithTheState) {
    Node& a = add();
    Node& b = add();
    Stream& ab = connect(a, b);
    const std::string connecting = ab->dump();
    EXPECT_TRUE(contains(connecting, b.address().to_string())) << connecting;
    ASSERT_TRUE(deliver(ab));
    EXPECT_NE(ab->dump(), connecting);
}

TEST_P(Connections, TheLogHandlerHearsOnlyItsLevels) {
    config.peer_timeout = 50ms;
    Node& b = add();
    b.pause();
    const auto log_of_a_timeout = [&](LogLevel most_verbose) {
        std::map<LogLevel, std::string> log;
        Node& a = add();
        const Iface::LogHandler handler = [](void* arg, LogLevel level, const char* text) {
            (*static_cast<std::map<LogLevel, std::string>*>(arg))[level] += text;
        };
        a->set_log_handler(most_verbose, handler, &log);
        connect(a, b);
        EXPECT_EQ(wait_for_failure(a), Status::kTimedOut);
        a->set_log_handler(most_verbose, nullptr, nullptr);
        return log;
    };
    std::string everything;
    for (const auto& [level, text] : log_of_a_timeout(LogLevel::kDebug)) everything += text;
    EXPECT_TRUE(contains(everything, b.address().to_string())) << everything;
    for (const auto& [level, text] : log_of_a_timeout(LogLevel::kError)) {
        EXPECT_EQ(level, LogLevel::kError) << text;
    }
}

/// The simulated network has no descriptors.
using Sleeping = DatapathTest;
INSTANTIATE_TEST_SUITE_P(, Sleeping, testing::Values(Medium::kUdp, Medium::kVerbs),
                         testing::PrintToStringParamName());

/// Runs the paused `node` only when its descriptor says so.
bool sleep_until(Rig& rig, Node& node, const std::function<bool()>& condition) {
    pollfd event{.fd = *node->event_fd(), .events = POLLIN};
    while (!condition()) {
        const Status armed = node->arm();
        if (is_error(armed)) return false;
        if (armed == Status::kOk && !rig.wait([&] { return poll(&event, 1, 0) == 1; }))
            return false;
        node->progress();
    }
    return true;
}

TEST_P(Sleeping, APacketWakesTheDescriptor) {
    Node& a = add();
    Node& b = add();
    b.pause();
    Stream& ab = connect(a, b);
    ab.send(300);
    EXPECT_TRUE(sleep_until(*this, b, [&] { return ab.is_delivered(); }));
}

TEST_P(Sleeping, AReopenedWindowAndACompletionWakeTheDescriptor) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    ab.fill_window(Stream::kFull);
    ASSERT_TRUE(sleep_until(*this, a, [&] { return ab.try_send() == Status::kOk; }));
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    EXPECT_TRUE(sleep_until(*this, a, [&] { return flushed.fired; }));
}

TEST_P(Sleeping, ATimerWakesTheDescriptor) {
    config.peer_timeout = 100ms;
    Node& a = add();
    Node& b = add();
    a.pause();
    b.pause();
    connect(a, b);
    EXPECT_TRUE(sleep_until(*this, a, [&] { return !a.failures.empty(); }));
}

TEST_P(Sleeping, TheBackgroundThreadAcknowledgesAndLeavesCallbacksToProgress) {
    Node& a = add();
    config.background_progress = true;
    Node& b = add();
    b.pause();
    Stream& ab = connect(a, b);
    ab.send(100);
    ASSERT_TRUE(wait([&] { return ab.backlog() == 0; }));
    EXPECT_EQ(flush(ab.endpoint()), Status::kOk);
    EXPECT_EQ(ab.received(), 0U);
    EXPECT_TRUE(b.accepted.empty());
    EXPECT_TRUE(sleep_until(*this, b, [&] { return ab.is_delivered(); }));
    EXPECT_EQ(b.accepted.size(), 1U);
}

TEST_P(Sleeping, AnIdleInterfaceStaysAsleep) {
    Node& a = add();
    if (!a->capabilities().ordered_completions)
        GTEST_SKIP() << "EFA may have no events, and is polled";
    a.pause();
    pollfd event{.fd = *a->event_fd(), .events = POLLIN};
    EXPECT_EQ(*a->event_fd(), event.fd);
    a->progress();
    ASSERT_EQ(a->arm(), Status::kOk);
    EXPECT_EQ(poll(&event, 1, 20), 0);
}

}  // namespace
}  // namespace uct_ud::test
