// The address handles of a host's further paths.
#include <atomic>
#include <set>

#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

using Paths = std::vector<Destination>;

class VerbsPaths : public ShmverbsFixture {
  protected:
    /// `first`, and as many more as `node` grants.
    static Paths make_paths(BareNode& node, const Destination& first) {
        Paths paths{first};
        for (std::uint32_t path = 1; path < node->count_paths(first.route); ++path) {
            Result<Route*> route = node->create_path(first.route, path);
            EXPECT_TRUE(eventually([&] {
                if (route.status() != Status::kInProgress) return true;
                route = node->create_path(first.route, path);
                return false;
            }));
            if (!route) {
                EXPECT_EQ(route.status(), Status::kLimitReached);
                break;
            }
            paths.push_back({*route, first.port, first.qkey});
        }
        return paths;
    }

    /// The ways that one datagram by each path has taken, or none unless all have arrived.
    static std::set<std::uint32_t> ways_of(Pair& pair, const Paths& paths) {
        std::set<std::uint32_t> ways;
        pair.a_adapter.on_send([&](const Datagram& datagram) {
            if (datagram.destination_qpn == pair.to_b.port) ways.insert(datagram.way);
            return Fate::kDeliver;
        });
        for (const Destination& path : paths) pair.a.send(path, "x", Post::kSignaled);
        pair.a_adapter.on_send(nullptr);
        pair.a.finished();
        EXPECT_FALSE(pair.a->maintain());
        if (pair.b.receive().size() != paths.size()) ways.clear();
        return ways;
    }
};

TEST_F(VerbsPaths, OnRoceV2EachHasAFlowLabelOfItsOwn) {
    Pair pair{rig, {.link = Link::kRoce}};
    EXPECT_EQ(pair.a_adapter.objects().ahs, 2);
    const std::set ways = ways_of(pair, make_paths(pair.a, pair.to_b));
    ASSERT_EQ(ways.size(), kMaxPaths);
    EXPECT_GE(*ways.begin(), 1U);
    EXPECT_LE(*ways.rbegin(), 0x3fffU);
}

TEST_F(VerbsPaths, OnInfiniBandEachHasALidOfThePeer) {
    for (const std::uint32_t lmc : {0U, 1U, 3U, 7U}) {
        Pair pair{rig, {.lmc = static_cast<std::uint8_t>(lmc), .needs_grh = lmc == 3}};
        EXPECT_EQ(ways_of(pair, make_paths(pair.a, pair.to_b)).size(),
                  std::min(1U << lmc, kMaxPaths));
    }
    BareNode plain{config_for(rig.add())};
    BareNode wide{config_for(rig.add({.lmc = 2}))};
    EXPECT_EQ(plain->count_paths(plain.to(wide).route), 4U);
    EXPECT_EQ(wide->count_paths(wide.to(plain).route), 1U);
    DeviceAddress unaligned = wide.address();
    unaligned.lid = 1;
    EXPECT_EQ(plain->count_paths(must(plain->create_route(unaligned))), 1U);
}

TEST_F(VerbsPaths, ThereIsOneAndNoLabelWhereAHandleCannotChoose) {
    for (const Profile& profile :
         {Profile{.link = Link::kEfa}, Profile{.link = Link::kRoce, .vendor_id = 0xffffff}}) {
        Pair pair{rig, profile};
        EXPECT_EQ(ways_of(pair, make_paths(pair.a, pair.to_b)), std::set{0U});
        EXPECT_EQ(pair.a->count_paths(pair.to_b.route), 1U);
    }
    Pair version_1{rig, {.link = Link::kRoce}, [](Config& config) { config.gid_index = 2; }};
    EXPECT_EQ(version_1.a->count_paths(version_1.to_b.route), 1U);
    for (const Profile& profile : {Profile{.link = Link::kRoce}, Profile{.lmc = 2}}) {
        BareNode node{config_for(rig.add(profile))};
        EXPECT_EQ(node->count_paths(node.to(node).route), 1U);
    }
}

TEST_F(VerbsPaths, AHandleInTheMakingHoldsNobodyUpAndGoesWithItsHost) {
    std::atomic<bool> may_end = false;
    std::atomic<int> attempts = 0;
    Pair pair{rig, {.link = Link::kRoce}};
    rig.on_call([&](const shmverbs::Call& call) {
        if (call.function != "ibv_create_ah") return 0;
        ++attempts;
        EXPECT_TRUE(eventually([&] { return may_end.load(); }));
        return 0;
    });
    for (int round = 0; round < 100; ++round)
        EXPECT_EQ(pair.a->create_path(pair.to_b.route, 1).status(), Status::kInProgress);
    pair.a->destroy_route(pair.to_b.route);
    may_end = true;
    EXPECT_TRUE(eventually([&] { return pair.a_adapter.objects().ahs == 2; }));
    EXPECT_TRUE(
        eventually([&] { return !pair.a->maintain() && pair.a_adapter.objects().ahs == 1; }));
    EXPECT_EQ(attempts, 1);
}

TEST_F(VerbsPaths, ARefreshOfOneFindsTheNewMacForAllAndKeepsTheirLabels) {
    Pair pair{rig, {.link = Link::kRoce}};
    const Paths paths = make_paths(pair.a, pair.to_b);
    const std::set ways = ways_of(pair, paths);
    const int handles = pair.a_adapter.objects().ahs;
    pair.b_adapter.change_mac();
    ASSERT_TRUE(eventually([&] {
        pair.a->refresh_route(paths[5].route);
        return pair.a->arm(false) != kNever;
    }));
    ASSERT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    EXPECT_EQ(ways_of(pair, paths), ways);
    EXPECT_EQ(pair.a_adapter.objects().ahs, handles);
}

TEST_F(VerbsPaths, ADarkHostTakesOneThreadHoweverManyOfItsPathsAreSuspect) {
    std::atomic<bool> may_end = false;
    std::atomic<int> attempts = 0;
    Pair pair{rig, {.link = Link::kRoce}};
    const Paths paths = make_paths(pair.a, pair.to_b);
    ASSERT_TRUE(eventually([&] {  // the youngest
        pair.a->refresh_route(paths.back().route);
        return pair.a->arm(false) != kNever;
    }));
    rig.on_call([&](const shmverbs::Call& call) {
        if (call.function != "ibv_create_ah") return 0;
        ++attempts;
        EXPECT_TRUE(eventually([&] { return may_end.load(); }));
        return ETIMEDOUT;
    });
    for (const Destination& path : paths) pair.a->refresh_route(path.route);
    EXPECT_FALSE(pair.a->maintain());
    may_end = true;
    EXPECT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    EXPECT_EQ(attempts, 1);
}

TEST_F(VerbsPaths, ARefreshOfOneWithoutAHandleIsOneOfTheFirstWhichStandsIn) {
    Pair pair{rig, {.link = Link::kRoce, .max_ah = 8}};
    const Paths paths = make_paths(pair.a, pair.to_b);
    ASSERT_EQ(paths.size(), 2U);
    fail_calls("ibv_create_ah", ENOMEM);
    ASSERT_TRUE(eventually(
        [&] { return pair.a->create_route(pair.b.address()).status() == Status::kLimitReached; }));
    ASSERT_TRUE(
        eventually([&] { return !pair.a->maintain() && pair.a_adapter.objects().ahs == 2; }));
    rig.on_call(nullptr);
    pair.b_adapter.change_mac();
    std::this_thread::sleep_for(std::chrono::milliseconds{60});  // a young handle is left alone
    pair.a->refresh_route(paths[1].route);
    ASSERT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    EXPECT_EQ(ways_of(pair, paths).size(), 1U);
}

TEST_F(VerbsPaths, TheLinksRateIsThatOfThePort) {
    const auto gigabits = [&](const Profile& profile) {
        const BareNode node{config_for(rig.add(profile))};
        return node->info().bits_per_second / 1'000'000'000;
    };
    EXPECT_EQ(gigabits({.speed_code = 64}), 200U);
    EXPECT_EQ(gigabits({.speed_code = 4}), 32U);
    EXPECT_EQ(gigabits({.link = Link::kRoce, .speed_code = 4}), 40U);
    EXPECT_EQ(gigabits({.speed_code = 0}), 0U);
    EXPECT_EQ(gigabits({.link = Link::kRoce, .vendor_id = 0xffffff}), 0U) << "Soft-RoCE";
}

TEST_F(VerbsPaths, AllComeBackAfterOurGidHasMovedAndAfterAReset) {
    Pair pair{rig, {.link = Link::kRoce}};
    const Paths paths = make_paths(pair.a, pair.to_b);
    const std::set ways = ways_of(pair, paths);
    pair.a_adapter.set_gids({{"::ffff:10.0.0.2"}});
    ASSERT_FALSE(pair.a->maintain());
    pair.await_handle();
    EXPECT_FALSE(ways_of(pair, paths).empty()) << "the first path stands in";
    EXPECT_TRUE(eventually([&] { return ways_of(pair, paths) == ways; }));

    pair.a_adapter.break_queue_pairs();
    pair.a_adapter.raise(IBV_EVENT_QP_FATAL);
    ASSERT_FALSE(pair.a->maintain());
    EXPECT_EQ(ways_of(pair, paths), ways);
}

TEST_F(VerbsPaths, TheyTakeAnEighthOfTheDeviceAndLeaveLateHostsAFew) {
    Pair pair{rig, {.link = Link::kRoce, .max_ah = 8 * 40}};
    const Paths greedy = make_paths(pair.a, pair.to_b);
    EXPECT_EQ(greedy.size(), 1U + 20);
    const BareNode late{config_for(rig.add({.link = Link::kRoce}))};
    for (const std::size_t further : {7U, 7U, 6U, 0U})
        EXPECT_EQ(make_paths(pair.a, pair.a.to(late)).size(), 1 + further);

    for (std::size_t path = greedy.size(); path-- > 0;) pair.a->destroy_route(greedy[path].route);
    EXPECT_EQ(make_paths(pair.a, pair.a.to(late)).size(), 1U + 7);
}

TEST_F(VerbsPaths, TheyMakeRoomForNewHostsOnceTheirPostsHaveFinished) {
    constexpr int kHandles = 64;
    Pair pair{rig, {.lmc = 3, .max_ah = kHandles}};
    const Paths paths = make_paths(pair.a, pair.to_b);
    ASSERT_EQ(paths.size(), 8U);
    pair.a_adapter.stall();
    for (const Destination& path : paths) pair.a.send(path, "x");
    int hosts = 1;
    while (pair.a->create_route(pair.b.address())) ++hosts;
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a_adapter.objects().ahs, kHandles);

    pair.a_adapter.resume();
    EXPECT_EQ(pair.a.finished(), paths.size());
    EXPECT_EQ(pair.b.receive().size(), paths.size());
    for (std::size_t round = 0; round < 2 * paths.size(); ++round) {
        EXPECT_FALSE(pair.a->maintain());
        if (pair.a->create_route(pair.b.address())) ++hosts;
    }
    EXPECT_EQ(hosts, kHandles - 1) << "all but the handle of our own port";
    EXPECT_EQ(ways_of(pair, paths), std::set{0U});
}

}  // namespace
}  // namespace uct_ud::verbs_test
