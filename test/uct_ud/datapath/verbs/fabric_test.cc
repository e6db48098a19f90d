// Whole interfaces on a fabric with several paths, some of them dead.
#include <optional>
#include <set>

#include "cluster.h"

namespace uct_ud::verbs_test {
namespace {

using test::Node;

class VerbsFabric : public ShmverbsFixture, public testing::WithParamInterface<Link> {
  protected:
    static constexpr std::uint8_t kLmc = 4;

    Adapter& add_adapter(std::uint32_t max_ah = INT32_MAX) {
        return rig.add({.link = GetParam(), .lmc = kLmc, .max_ah = max_ah});
    }

    static void transfer(Cluster& net, Node& from, Stream& stream, Node& to) {
        const test::Memory source = net.memory(from, 2 << 20);
        const std::span<std::byte> target = net.buffer(source.bytes.size());
        test::fill_pattern(source.bytes, 7);
        test::Done& sent = net.done();
        test::Done& received = net.done();
        to.on_offer = [target, &received](Message&, Offer& offer) {
            EXPECT_EQ(offer.accept(target, received), Status::kInProgress);
        };
        ASSERT_EQ(stream->am_large(test::kTextId, {}, source, &sent), Status::kInProgress);
        ASSERT_EQ(net.wait(received), Status::kOk);
        ASSERT_EQ(net.wait(sent), Status::kOk);
        EXPECT_TRUE(test::has_pattern(target, 7));
    }

    /// On RoCE the paths come as fast as threads make their handles.
    void transfer_until_ways(std::size_t count, Cluster& net, Node& from, Stream& stream,
                             Node& to) const {
        for (int round = 0; round < 50 && ways.size() < count && !HasFailure(); ++round)
            transfer(net, from, stream, to);
        EXPECT_GE(ways.size(), count);
    }

    /// Records `ways`, and drops what takes one that `is_dead`.
    void watch(Adapter& adapter, std::function<bool(std::uint32_t)> is_dead = nullptr) {
        adapter.on_send([this, is_dead = std::move(is_dead)](const Datagram& datagram) {
            if (datagram.destination_qpn == 0) return Fate::kDeliver;  // the marker
            ways.insert(datagram.way);
            if (!is_dead || !is_dead(datagram.way)) return Fate::kDeliver;
            ++drops;
            return Fate::kDrop;
        });
    }

    std::set<std::uint32_t> ways;
    int drops = 0;
};

INSTANTIATE_TEST_SUITE_P(, VerbsFabric, testing::Values(Link::kRoce, Link::kInfiniBand),
                         [](const auto& each) {
                             return each.param == Link::kRoce ? "Roce" : "InfiniBand";
                         });

TEST_P(VerbsFabric, SmallMessagesTakeOnePathAndOneHandle) {
    Adapter& adapter = add_adapter();
    Adapter& peers_adapter = add_adapter();
    // On a busy machine a peer may seem silent, which rightly costs a handle.
    EXPECT_TRUE(eventually([&] {
        Cluster net;
        Node& a = net.add_on(adapter);
        ways.clear();
        watch(adapter);
        EXPECT_TRUE(net.carries(net.connect(a, net.add_on(peers_adapter)), 100));
        return ways.size() == 1 && adapter.objects().ahs == 2;
    }));
}

TEST_P(VerbsFabric, BulkTakesManyPathsWhoseHandlesGoWithTheConnection) {
    Adapter& adapter = add_adapter();
    Cluster net;
    Node& a = net.add_on(adapter);
    Node& b = net.add_on(add_adapter());
    Stream& stream = net.establish(a, b);
    watch(adapter);
    transfer_until_ways(12, net, a, stream, b);
    ASSERT_FALSE(is_error(stream->close()));
    EXPECT_TRUE(net.wait([&] { return adapter.objects().ahs == 1; }));
}

TEST_P(VerbsFabric, BulkSurvivesTheLossOfHalfItsPaths) {
    for (const std::uint32_t dead_half : {0U, 1U}) {
        Adapter& adapter = add_adapter();
        Cluster net;
        Node& a = net.add_on(adapter);
        Node& b = net.add_on(add_adapter());
        Stream& stream = net.establish(a, b);
        ways.clear();
        watch(adapter);
        transfer_until_ways(12, net, a, stream, b);
        drops = 0;
        watch(adapter, [=](std::uint32_t way) { return way % 2 == dead_half; });
        transfer(net, a, stream, b);
        EXPECT_GT(drops, 0);
        EXPECT_TRUE(net.carries(stream));
    }
}

TEST_P(VerbsFabric, AHandshakeAndMessagesGetRoundADeadFirstPathInEitherDirection) {
    for (const bool outward : {true, false}) {
        Adapter& a_adapter = add_adapter();
        Adapter& b_adapter = add_adapter();
        Cluster net;
        Node& a = net.add_on(a_adapter);
        Node& b = net.add_on(b_adapter);
        drops = 0;
        watch(outward ? a_adapter : b_adapter,
              [first = std::optional<std::uint32_t>{}](std::uint32_t way) mutable {
                  if (!first) first = way;
                  return way == first;
              });
        Stream& stream = net.connect(a, b);
        ASSERT_TRUE(net.carries(stream)) << outward;
        EXPECT_TRUE(net.carries(net.reverse(stream))) << outward;
        EXPECT_GT(drops, 0);
    }
}

TEST_P(VerbsFabric, AConnectionWhoseOnlyPathDiesTriesANewOneAtEachTimeout) {
    constexpr std::size_t kDead = 5;
    Adapter& adapter = add_adapter();
    Adapter& peers_adapter = add_adapter();
    std::size_t moves = 0;
    // On a busy machine a handle may take longer than a timeout.
    for (int round = 0; round < 5 && moves != kDead; ++round) {
        Cluster net;
        net.config.peer_timeout = std::chrono::seconds{4};  // for short timeouts
        Node& a = net.add_on(adapter);
        Stream& stream = net.establish(a, net.add_on(peers_adapter));
        std::set<std::uint32_t> dead;
        std::optional<std::uint32_t> last;
        moves = 0;
        watch(adapter, [&](std::uint32_t way) {
            if (last && last != way) ++moves;
            last = way;
            if (dead.size() < kDead) dead.insert(way);
            return dead.contains(way);
        });
        ASSERT_TRUE(net.carries(stream, 1));
    }
    EXPECT_EQ(moves, kDead);
}

TEST_P(VerbsFabric, NewHostsGetEveryHandleOfASmallDeviceAndBulkGoesOn) {
    constexpr int kHandles = 16;
    Adapter& adapter = add_adapter(kHandles);
    Cluster net;
    Node& a = net.add_on(adapter);
    Node& b = net.add_on(add_adapter());
    Stream& stream = net.establish(a, b);
    watch(adapter);
    transfer_until_ways(3, net, a, stream, b);
    EXPECT_EQ(ways.size(), 1U + kHandles / 8);
    for (int handles = 2; handles < kHandles; ++handles)
        ASSERT_TRUE(net.carries(net.connect(a, net.add_on(add_adapter())), 1)) << handles;
    transfer(net, a, stream, b);
}

}  // namespace
}  // namespace uct_ud::verbs_test
