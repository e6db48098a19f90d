// Counters, dumps and the log.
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
