// How an interface that closes tells its peers. None can ask it afterwards.
#include <map>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

using Farewell = WireTest;

constexpr unsigned kFewestCloses = 8;

// The peer needs the final ack, or it reports a reply as lost that was delivered.
TEST_F(Farewell, OutlastsLossWhenRoundTripsHaveGrownLongerThanItsWait) {
    constexpr std::uint64_t kLongRoundTrip = 15 * kMillisecond;
    Node& client = add();
    Node& server = add();
    Stream& requests = establish(client, server);
    Stream& replies = reverse(requests);
    server.device().options().read_delay = 20 * kMillisecond;
    for (int i = 0; i < 200 && requests->stats().rtt_ns < kLongRoundTrip; ++i) {
        requests.send(1);
        ASSERT_TRUE(deliver(requests));
    }
    ASSERT_GE(requests->stats().rtt_ns, kLongRoundTrip);

    unsigned closes = 0;
    watch([&](Packet& packet) {
        if (packet.is_sequenced()) return Fate::kDeliver;
        return packet.is(Type::kClose) && ++closes >= kFewestCloses ? Fate::kDeliver : Fate::kDrop;
    });
    replies.send(1);
    ASSERT_TRUE(wait([&] { return replies.is_delivered(); }));
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_EQ(server.close(), Status::kOk);
    watch();
}

TEST_F(Farewell, ReachesEveryEndpointOfASilentPeerThroughASlowDevice) {
    config.tx_queue_depth = 16;
    Node& a = add();
    Node& b = add();
    const std::vector<Stream*> streams = establish_many(a, b, 500);
    b.pause();
    a.device().options().completion_delay = kMillisecond;
    watch();
    EXPECT_EQ(a.close(), Status::kOk);

    std::map<wire::ConnectionId, unsigned> closes;
    for (const Packet& close : sent(a, Type::kClose)) ++closes[close.header().connection];
    ASSERT_EQ(closes.size(), streams.size());
    for (const auto& [connection, count] : closes) ASSERT_GE(count, kFewestCloses);
}

TEST_F(Farewell, IsOnePacketIfThePeerAnswersAndBriefIfItDoesNot) {
    Node& server = add();
    Node& answered = add();
    Node& ignored = add();
    establish(answered, server);
    establish(ignored, server);
    watch();
    EXPECT_EQ(answered.close(), Status::kOk);
    EXPECT_EQ(sent(answered, Type::kClose).size(), 1U);

    server.pause();
    const Nanos start = now();
    EXPECT_EQ(ignored.close(), Status::kOk);
    EXPECT_LE(now() - start, 11 * kMillisecond);
}

}  // namespace
}  // namespace uct_ud::test
