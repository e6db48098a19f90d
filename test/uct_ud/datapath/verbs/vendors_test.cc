// What particular adapters get wrong, lack or offer.
#include "datapath/checks.h"
#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

using shmverbs::NoDatagrams;

using VerbsBroadcom = ShmverbsFixture;
using VerbsVendors = ShmverbsFixture;

constexpr std::uint32_t kBroadcom = 0x14e4;

TEST_F(VerbsBroadcom, AVlanTagIsNoPartOfTheLength) {
    Pair pair{rig, {.length_metadata = 0x6064'0000}};
    for (const std::size_t count : {1U, 5U}) {
        pair.a.send_batch(pair.to_b, numbers(count));
        const ReceivedBatch batch = pair.b->poll();
        ASSERT_EQ(batch.count, count);
        for (const Received& packet : std::span{batch.packets, count}) EXPECT_EQ(packet.length, 1U);
    }
}

TEST_F(VerbsBroadcom, ALengthBeyondTheBufferIsCountedAndDropped) {
    Pair pair{rig, {.length_metadata = 0x2000}};
    pair.a.send_batch(pair.to_b, numbers(3));
    EXPECT_EQ(pair.b->poll().count, 0U);
    EXPECT_EQ(pair.b->error_count(), 3U);
}

TEST_F(VerbsBroadcom, AQueuePairIsNeverReset) {
    Pair pair{rig, {.link = Link::kRoce, .vendor_id = kBroadcom, .corrupted_by_reset = true}};
    pair.a_adapter.break_queue_pairs();
    pair.a_adapter.raise(IBV_EVENT_QP_FATAL);
    EXPECT_TRUE(says(pair.a->maintain().message(), "open a new interface"));
}

TEST_F(VerbsBroadcom, TheMarkerHasAGatherEntry) {
    Pair pair{rig, {.max_inline = 0, .needs_gather_entry = true}};
    pair.a.send(pair.to_b, "unsignaled");
    pair.a->signal_tail();
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_EQ(pair.a->error_count(), 0U);
}

TEST_F(VerbsVendors, AnAdapterWithoutDatagramsIsPassedOver) {
    rig.add({.link = Link::kRoce, .no_datagrams = NoDatagrams::kRefusesHandles});
    rig.add({.link = Link::kRoce, .no_datagrams = NoDatagrams::kRefusesQueuePairs});
    rig.add({.link = Link::kRoce,
             .vendor_id = 0x19e5,
             .no_datagrams = NoDatagrams::kFailsHandlesSilently});
    for (const DeviceInfo& port : list_verbs_devices({})) {
        EXPECT_TRUE(says(port.note, "has no datagrams")) << port.name;
    }
    const Log log;
    EXPECT_EQ(must(open_datapath({}, log))->info().kind, DatapathKind::kUdp);
    const std::string able = rig.add({.link = Link::kRoce}).name();
    EXPECT_EQ(must(open_datapath({}, log))->info().device, able + ":1");
}

TEST_F(VerbsVendors, TheFastestPortIsTakenAndInfiniBandWinsATie) {
    rig.add({.link = Link::kRoce, .speed_code = 8});
    rig.add({.link = Link::kRoce, .speed_code = 64});
    rig.add({.speed_code = 32});
    const auto chosen = [] {
        return BareNode {
            Config {}
        } -> info().device;
    };
    EXPECT_EQ(chosen(), "shm2:1");
    rig.add({.speed_code = 64});
    EXPECT_EQ(chosen(), "shm4:1");
    Texts listed;
    for (const DeviceInfo& port : list_verbs_devices({})) listed.push_back(port.name);
    EXPECT_EQ(listed, (Texts{"shm4:1", "shm2:1", "shm3:1", "shm1:1"}));
}

TEST_F(VerbsVendors, AGidOfOurOwnNetworkNamespaceIsPreferred) {
    const Config config = config_for(
        rig.add({.link = Link::kRoce, .gids = {{"::ffff:203.0.113.9"}, {"::ffff:127.0.0.1"}}}));
    EXPECT_EQ(list_verbs_devices(config).at(0).gid_index, 1);
}

TEST_F(VerbsVendors, RoceTakesItsTrafficClassFromThePortUnlessOneIsSetAndNeverClaimsEcn) {
    const test::TemporaryFolder folder;
    Adapter& adapter = rig.add({.link = Link::kRoce, .sysfs_folder = folder / "."});
    Config config = config_for(adapter);
    const auto class_used = [&] {
        BareNode node{config};
        int used = -1;
        adapter.on_send([&](const Datagram& datagram) {
            used = datagram.path.grh.traffic_class;
            return Fate::kDeliver;
        });
        node.send(node.to(node), "x");
        adapter.on_send(nullptr);
        return used;
    };
    EXPECT_EQ(class_used(), 104);
    std::filesystem::create_directories(folder / "tc/1");
    std::ofstream{folder / "tc/1/traffic_class"} << "Global tclass=162\n";
    EXPECT_EQ(class_used(), 160);
    config.traffic_class = 255;
    EXPECT_EQ(class_used(), 252);
    config.traffic_class = 0;
    EXPECT_EQ(class_used(), 0);
}

TEST_F(VerbsVendors, MemoryIsRegisteredWithRelaxedOrdering) {
    Pair{rig, {.needs_relaxed_ordering = true}}.expect_traffic_both_ways();
}

TEST_F(VerbsVendors, AllTheInlineRoomThatIsGrantedIsUsedUnlessASizeIsSet) {
    Config config = config_for(rig.add({.least_inline = 124}));
    BareNode node{config};
    ASSERT_EQ(node->info().max_inline, 124U);
    node.send(node.to(node), std::string(124, 'x'), Post::kInline);
    EXPECT_EQ(node.receive(), Texts{std::string(124, 'x')});
    config.max_inline = 0;
    EXPECT_EQ(BareNode { config } -> info().max_inline, 0U);
}

TEST_F(VerbsVendors, QueuesAreLockFreeWhileTheProviderOffersThat) {
    Pair pair{rig, {.lock_free_queues = true}};
    EXPECT_EQ(pair.a_adapter.objects().lock_free_qps, 1);
    EXPECT_EQ(pair.a_adapter.objects().lock_free_cqs, 2);
    pair.expect_traffic_both_ways();

    fail_calls("ibv_alloc_td", ENOMEM);  // mlx5 has only so many
    const BareNode late{config_for(pair.a_adapter)};
    EXPECT_EQ(pair.a_adapter.objects().qps, 2);
    EXPECT_EQ(pair.a_adapter.objects().lock_free_qps, 1);
}

}  // namespace
}  // namespace uct_ud::verbs_test
