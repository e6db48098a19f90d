// Counters, dumps and the log.
#include <set>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Inspection);

TEST_P(Inspection, StatsFollowTheTraffic) {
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

using Counts = std::pair<std::uint64_t, std::uint64_t>;

template <class Stats>
Counts sent_of(const Stats& stats) {
    return {stats.messages_sent, stats.bytes_sent};
}

template <class Stats>
Counts received_of(const Stats& stats) {
    return {stats.messages_received, stats.bytes_received};
}

TEST_P(Inspection, EveryKindOfSendCountsOnceWithItsOwnBytes) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 300'000);
    const std::span<const std::byte> bytes = source.bytes;
    Counts expected{1, Stream::kSmall};
    const auto count = [&](std::size_t size, const std::function<Status()>& send) {
        Status status = Status::kNoResource;
        ASSERT_TRUE(wait([&] { return (status = send()) != Status::kNoResource; }));
        ASSERT_FALSE(is_error(status));
        expected = {expected.first + 1, expected.second + size};
    };
    const auto expect_counted = [&](const char* kind) {
        ASSERT_EQ(flush(ab.endpoint()), Status::kOk) << kind;
        EXPECT_EQ(sent_of(ab->stats()), expected) << kind;
        EXPECT_EQ(sent_of(a->stats()), expected) << kind;
        EXPECT_EQ(received_of(ab.peer()->stats()), expected) << kind;
        EXPECT_EQ(received_of(b->stats()), expected) << kind;
    };
    for (std::size_t size = 0; size < 200; ++size)
        count(size, [&] { return ab->am_short(kTextId, bytes.first(size)); });
    expect_counted("short");

    const std::array pieces{bytes.first(5), bytes.first(6), bytes.first(7)};
    const auto pack = [](std::span<std::byte> buffer) {
        return std::ranges::fill(buffer.first(9), std::byte{}), 9U;
    };
    a->begin_batch();
    for (const std::size_t size : {8U, 8U, 8U, 0U, 0U, 3U, 3U, 8U, 8U}) {
        count(size, [&] { return ab->am_short(kTextId, bytes.first(size)); });
        EXPECT_EQ(sent_of(ab->stats()), expected) << "in an open batch";
    }
    count(18, [&] { return ab->am_short_iov(kTextId, pieces); });
    count(9, [&] { return ab->am_bcopy(kTextId, pack); });
    a->end_batch();
    expect_counted("bundled");

    const RegisteredBytes piece{bytes.first(20), source.region};
    for (const std::size_t number : {std::size_t{1}, a->capabilities().max_iov}) {
        const std::vector payload(number, piece);
        count(4 + 20 * number,
              [&] { return ab->am_zcopy(kTextId, bytes.first(4), payload, nullptr); });
    }
    expect_counted("zero-copy");

    count(kMaxEager, [&] { return ab->am_eager(kTextId, bytes.first(kMaxEager)); });
    expect_counted("in parts");

    b.on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(buffer(200'000), done()), Status::kInProgress);
    };
    count(4 + 200'000, [&] { return ab->am_large(kTextId, bytes.first(4), source, nullptr); });
    expect_counted("large, and cut by its receiver");

    EXPECT_EQ(ab->am_short(kTextId, bytes), Status::kTooLarge);
    ASSERT_TRUE(
        wait([&] { return a->stats().active_endpoints + b->stats().active_endpoints == 0; }));
    expect_counted("refused, and then idle");
    count(1, [&] { return ab->am_short(kTextId, bytes.first(1)); });
    expect_counted("active again");
    EXPECT_EQ(ab->stats().packets_sent, ab.peer()->stats().packets_received);

    ASSERT_FALSE(is_error(ab->close()));
    ASSERT_TRUE(wait([&] { return a->stats().endpoints + b->stats().endpoints == 0; }));
    EXPECT_EQ(sent_of(a->stats()), expected);
    EXPECT_EQ(received_of(b->stats()), expected);
}

TEST_P(Inspection, AnInterfaceListsTheEndpointsThatItsUserMayUse) {
    Node& a = add();
    Node& b = add();
    const auto listed = [](Node& node) {
        std::vector<Endpoint*> all(node->endpoints({}));
        EXPECT_EQ(node->endpoints(all), all.size());
        return std::set(all.begin(), all.end());
    };
    EXPECT_TRUE(listed(a).empty());
    const std::vector<Stream*> streams = establish_many(a, b, 3);
    Endpoint* const unconnected = *a->create_endpoint();
    EXPECT_EQ(listed(a), (std::set{&streams[0]->endpoint(), &streams[1]->endpoint(),
                                   &streams[2]->endpoint(), unconnected}));
    std::array<Endpoint*, 3> few{};
    EXPECT_EQ(a->endpoints(std::span{few}.first(2)), 4U);
    EXPECT_EQ(few[2], nullptr);

    streams[1]->peer()->adopt();
    ASSERT_FALSE(is_error(streams[0]->endpoint().close()));
    ASSERT_FALSE(is_error(streams[1]->endpoint().close()));
    EXPECT_EQ(listed(a), (std::set{&streams[2]->endpoint(), unconnected}));
    ASSERT_TRUE(wait([&] { return b.failures.size() == 2; }));
    EXPECT_EQ(listed(b), (std::set{streams[1]->peer(), streams[2]->peer()}));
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

TEST_P(Inspection, ADumpNamesThePeerAndChangesWithTheState) {
    Node& a = add();
    Node& b = add();
    Stream& ab = connect(a, b);
    const std::string connecting = ab->dump();
    EXPECT_TRUE(contains(connecting, b.address().to_string())) << connecting;
    ASSERT_TRUE(deliver(ab));
    EXPECT_NE(ab->dump(), connecting);
}

TEST_P(Inspection, TheLogHandlerHearsOnlyItsLevels) {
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

}  // namespace
}  // namespace uct_ud::test
