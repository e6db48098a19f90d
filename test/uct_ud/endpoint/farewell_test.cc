// How an interface that closes tells its peers. None can ask it afterwards.
#include <algorithm>
#include <map>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Farewell : public WireTest {
  protected:
    static constexpr unsigned kFewestCloses = 8;

    /// Leaves `client` with a delivered reply, whose ack only its last CLOSE can bring across. Its
    /// round trips have grown far beyond the shortest, so its own timer repeats little.
    void reply_over_a_bad_path(Node& client, Node& server) {
        constexpr std::uint64_t kLongRoundTrip = 15 * kMillisecond;
        Stream& requests = establish(client, server);
        Stream& replies = reverse(requests);
        server.device().options().read_delay = 20 * kMillisecond;
        for (int i = 0; i < 200 && requests->stats().rtt_ns < kLongRoundTrip; ++i) {
            requests.send(1);
            ASSERT_TRUE(deliver(requests));
        }
        ASSERT_GE(requests->stats().rtt_ns, kLongRoundTrip);
        watch([closes = 0U](Packet& packet) mutable {
            const bool passes =
                packet.is_sequenced() || (packet.is(Type::kClose) && ++closes >= kFewestCloses);
            return passes ? Fate::kDeliver : Fate::kDrop;
        });
        replies.send(1);
        ASSERT_TRUE(wait([&] { return replies.is_delivered(); }));
    }

    /// Closes an interface whose peer is silent, and returns the fewest CLOSEs of any endpoint.
    unsigned fewest_closes(std::size_t endpoints, Nanos sim::DeviceOptions::* delay, Nanos time) {
        Node& a = add();
        Node& b = add();
        establish_many(a, b, endpoints);
        b.pause();
        a.device().options().*delay = time;
        watch();
        EXPECT_EQ(a.close(), Status::kOk);
        std::map<wire::ConnectionId, unsigned> closes;
        for (const Packet& close : sent(a, Type::kClose)) ++closes[close.header().connection];
        if (closes.size() < endpoints) return 0;
        return std::ranges::min_element(closes, {}, &decltype(closes)::value_type::second)->second;
    }
};

// Without the final ack, the server would report a reply as lost that was delivered.
TEST_F(Farewell, OutlastsLossWhenRoundTripsHaveGrownLongerThanItsWait) {
    Node& client = add();
    Node& server = add();
    ASSERT_NO_FATAL_FAILURE(reply_over_a_bad_path(client, server));
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_EQ(server.close(), Status::kOk);
}

TEST_F(Farewell, FitsItsTriesIntoAShortLinger) {
    Node& server = add();
    config.linger = 4ms;
    Node& client = add();
    ASSERT_NO_FATAL_FAILURE(reply_over_a_bad_path(client, server));
    const Nanos start = now();
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_LE(now() - start, 5 * kMillisecond);
    EXPECT_EQ(server.close(), Status::kOk);
}

TEST_F(Farewell, ReachesEveryEndpointOfASilentPeerThroughASlowDevice) {
    for (const std::uint32_t depth : {16U, 512U}) {
        config.tx_queue_depth = depth;
        EXPECT_GE(fewest_closes(1000, &sim::DeviceOptions::completion_delay, 3 * kMillisecond),
                  kFewestCloses)
            << depth;
    }
}

TEST_F(Farewell, WaitsForAPausedPort) {
    EXPECT_GE(fewest_closes(1, &sim::DeviceOptions::read_delay, 50 * kMillisecond), kFewestCloses);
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
