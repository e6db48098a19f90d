// Choosing a port, a GID and a partition, adapting to limits, and finding the way to a peer.
#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

using shmverbs::GidSlot;

using VerbsPortChoice = ShmverbsFixture;
using VerbsGidChoice = ShmverbsFixture;
using VerbsLimits = ShmverbsFixture;
using VerbsRoutes = ShmverbsFixture;

/// What the address handle of a packet from `from` to `to` was made of.
ibv_ah_attr path_taken(Adapter& adapter, BareNode& from, BareNode& to) {
    ibv_ah_attr path{};
    adapter.on_send([&](const Datagram& datagram) {
        path = datagram.path;
        return Fate::kDeliver;
    });
    from.send(from.to(to), "hello");
    adapter.on_send(nullptr);
    EXPECT_EQ(to.receive(), Texts{"hello"});
    return path;
}

TEST_F(VerbsPortChoice, NoDeviceAtAllNamesTheCure) {
    for (const int error : {0, ENOSYS}) {
        fail_calls("ibv_get_device_list", error);
        EXPECT_EQ(open_error({}).status(), Status::kNoDevice);
        EXPECT_TRUE(says(open_error({}).message(), "set datapath to udp"));
        EXPECT_TRUE(says(open_error({.device = "nosuch0:1"}).message(), "nosuch0:1"));
        EXPECT_TRUE(list_verbs_devices({}).empty());
    }
}

TEST_F(VerbsPortChoice, AnActivePortIsTakenAndListedFirst) {
    rig.add({.link = Link::kIwarp});
    rig.add().set_port_active(false);
    rig.add({.ports = 2, .mtu = 2048, .max_sge = 4, .max_wr = 500});
    rig.add({.link = Link::kEfa});
    EXPECT_EQ(
        BareNode {
            {
            }
        } -> info()
            .device,
        "shm3:2");
    EXPECT_EQ(BareNode{{.device = "shm4:1"}}.address().link, LinkKind::kEfa);

    const std::vector<DeviceInfo> infos = list_verbs_devices({});
    Texts lines;
    for (const DeviceInfo& info : infos) {
        lines.push_back(info.name + ' ' + info.link_layer + ' ' +
                        (info.usable ? info.address : info.note));
    }
    ASSERT_EQ(lines,
              (Texts{"shm3:2 InfiniBand fe80::273:686d:0:4", "shm4:1 EFA fe80::273:686d:0:5",
                     "shm1:1  shm1:1 is iWARP or the like, which has no datagrams",
                     "shm2:1 InfiniBand shm2:1 is down", "shm3:1 InfiniBand shm3:1 is down"}));
    EXPECT_EQ(infos[0].mtu, 2048U);
    EXPECT_EQ(infos[0].bits_per_second, 100'000'000'000U);
    EXPECT_EQ(infos[0].max_sge, 4U);
    EXPECT_EQ(infos[0].max_queue_depth, 500U);
}

TEST_F(VerbsPortChoice, AWrongNameIsToldWhatExists) {
    rig.add({.ports = 2});
    for (const char* name : {"mlx5_0", "shm", "shm1:1", "shm1:3", "shm1:", "[::1]"}) {
        const Error error = open_error({.device = name});
        EXPECT_EQ(error.status(), Status::kNoDevice) << name;
        EXPECT_TRUE(says(error.message(), name));
        EXPECT_TRUE(says(error.message(), "shm1:2, shm1:1 is down"));
    }
}

TEST_F(VerbsPortChoice, ADeviceThatWillNotOpenIsSkippedButNotTakenForAbsent) {
    rig.add();
    fail_calls("ibv_open_device", EACCES);
    EXPECT_EQ(open_error({}).status(), Status::kDeviceError);
    EXPECT_TRUE(says(open_error({}).message(), "/dev/infiniband"));
    fail_calls("ibv_open_device", EMFILE);
    EXPECT_TRUE(says(open_error({}).message(), "ulimit -n"));
    rig.add();
    fail_calls("ibv_open_device", EACCES, 1);
    EXPECT_EQ(
        BareNode {
            {
            }
        } -> info()
            .device,
        "shm2:1");
}

TEST_F(VerbsPortChoice, AFullMemberOfAPartitionIsPreferred) {
    Config config = config_for(rig.add({.pkeys = {0, 0x8000, 0x7fff, 0x0005, 0x8006, 0x8005}}));
    for (const auto& [wanted, chosen] : {std::pair{0U, 0x8006}, {5U, 0x8005}, {0xffffU, 0x7fff}}) {
        config.pkey = wanted;
        EXPECT_EQ(BareNode{config}.address().pkey, chosen);
    }
    config.pkey = 7;
    EXPECT_EQ(open_error(config).status(), Status::kInvalidArgument);
    EXPECT_TRUE(says(open_error(config).message(), "pkey 0x7"));
}

TEST_F(VerbsGidChoice, TheMostRoutableEntryWinsWhereverItIs) {
    const std::vector<GidSlot> best_first{{"::ffff:10.0.0.1", 2}, {"2001:db8::1", 2},
                                          {"fe80::1", 2},         {"::ffff:10.0.0.1", 1},
                                          {"2001:db8::1", 1},     {"fe80::1", 1}};
    for (std::size_t best = 0; best < best_first.size(); ++best) {
        std::vector<GidSlot> table{{}};
        for (std::size_t i = best_first.size(); i-- > best;)
            table.insert(table.end(), {best_first[i], {}});
        table.push_back({"::ffff:169.254.0.1", 1});
        const Config config = config_for(rig.add({.link = Link::kRoce, .gids = table}));
        const BareNode node{config};
        EXPECT_EQ(node->info().gid_index, static_cast<int>(table.size()) - 3);
        EXPECT_EQ(node.address().link, best < 3 ? LinkKind::kRoceV2 : LinkKind::kRoceV1);
        const DeviceInfo listed = list_verbs_devices(config).back();
        EXPECT_EQ(listed.address, best_first[best].address);
        EXPECT_EQ(listed.gid_index, node->info().gid_index);
        EXPECT_TRUE(says(listed.note, best < 3 ? "RoCE v2" : "RoCE v1"));
    }
}

TEST_F(VerbsGidChoice, AnEntryThatYieldsNoAddressHandleIsPassedOver) {
    const Config config = config_for(rig.add({.link = Link::kRoce}));
    fail_calls("ibv_create_ah", ENODEV, 1);
    EXPECT_EQ(BareNode { config } -> info().gid_index, 1);
    fail_calls("ibv_create_ah", ENODEV);
    EXPECT_EQ(open_error(config).status(), Status::kDeviceError);
    EXPECT_TRUE(says(open_error(config).message(), "an IP address"));
}

TEST_F(VerbsGidChoice, AnOverrideIsObeyedOrRefused) {
    Config config = config_for(rig.add({.link = Link::kRoce}));
    config.gid_index = 0;
    EXPECT_EQ(BareNode{config}.address().link, LinkKind::kRoceV1);
    for (const int absent : {9, 200}) {
        config.gid_index = absent;
        EXPECT_EQ(open_error(config).status(), Status::kInvalidArgument);
        EXPECT_TRUE(says(open_error(config).message(), "index " + std::to_string(absent)));
    }
}

TEST_F(VerbsLimits, TheInlineLimitIsFoundByTrying) {
    for (const auto& [limit, found] :
         {std::pair{0U, 0U}, {32U, 32U}, {48U, 48U}, {101U, 96U}, {1024U, 1000U}}) {
        Pair pair{rig, {.max_inline = limit}, [](Config& config) { config.max_inline = 1000; }};
        EXPECT_EQ(pair.a->info().max_inline, found);
        if (found == 0) continue;
        pair.a.send(pair.to_b, std::string(found, 'x'), Post::kInline);
        EXPECT_EQ(pair.b.receive(), Texts{std::string(found, 'x')});
    }
    EXPECT_EQ(
        BareNode { config_for(rig.add({.ignores_inline_request = true})) } -> info().max_inline,
        0U);
}

TEST_F(VerbsLimits, QueuesAndPiecesShrinkToFit) {
    Pair pair{rig, {.max_sge = 1, .max_wr = 64, .max_cqe = 8}};
    EXPECT_EQ(pair.a->info().max_pieces, 1U);
    EXPECT_EQ(pair.a->info().tx_depth, 7U);
    EXPECT_EQ(pair.a->info().rx_depth, 7U);
    pair.expect_traffic_both_ways();
    EXPECT_TRUE(
        says(open_error(config_for(rig.add({.max_wr = 2}))).message(), "at most 2 entries"));
}

TEST_F(VerbsRoutes, InfiniBandUsesARoutingHeaderOnlyWhereItMust) {
    Adapter& adapter = rig.add();
    Adapter& strict_adapter = rig.add({.needs_grh = true});
    BareNode node{config_for(adapter)};
    BareNode strict{config_for(strict_adapter)};
    BareNode neighbour{config_for(rig.add({.lid = 77}))};
    const ibv_ah_attr local = path_taken(adapter, node, neighbour);
    EXPECT_EQ(local.is_global, 0);
    EXPECT_EQ(local.dlid, 77);
    EXPECT_EQ(path_taken(adapter, node, strict).is_global, 1);
    EXPECT_EQ(path_taken(strict_adapter, strict, node).is_global, 1);
}

TEST_F(VerbsRoutes, RoceCarriesTheConfiguredClassAndAHopLimitThatRoutes) {
    Pair pair{rig, {.link = Link::kRoce}, [](Config& config) {
                  config.service_level = 3;
                  config.traffic_class = 106;
              }};
    const ibv_ah_attr path = path_taken(pair.a_adapter, pair.a, pair.b);
    EXPECT_EQ(path.sl, 3);
    EXPECT_EQ(path.grh.traffic_class, 104) << "without its ECN bits";
    EXPECT_GE(path.grh.hop_limit, 64);
    EXPECT_EQ(path.grh.sgid_index, 3);
}

TEST_F(VerbsRoutes, HopelessPeersAreRefusedWithoutAskingTheDevice) {
    using Change = void (*)(DeviceAddress&);
    const auto expect_refused = [&](const Profile& profile, const char* words, Change change) {
        rig.on_call(nullptr);
        const BareNode node{config_for(rig.add(profile))};
        fail_calls("ibv_create_ah", EIO);
        DeviceAddress peer = node.address();
        change(peer);
        const Error error = node->check_reachable(peer);
        EXPECT_EQ(error.status(), Status::kUnreachable) << words;
        EXPECT_TRUE(says(error.message(), words));
        EXPECT_TRUE(says(error.message(), describe(peer).data()));
        EXPECT_TRUE(says(error.message(), describe(node.address()).data()));
        EXPECT_STREQ(node->create_route(peer).error().message(), error.message());
    };
    const Profile roce{.link = Link::kRoce};
    expect_refused(roce, "gid_index", [](DeviceAddress& peer) { peer.link = LinkKind::kRoceV1; });
    expect_refused(roce, "gid_index", [](DeviceAddress& peer) { peer.host[0] = 0x20; });
    expect_refused(roce, "kinds", [](DeviceAddress& peer) { peer.link = LinkKind::kUdp; });
    expect_refused(roce, "no interface", [](DeviceAddress& peer) { peer.host[12] = 224; });
    expect_refused({}, "no interface", [](DeviceAddress& peer) { peer.host[0] = 0xff; });
    expect_refused({}, "no interface", [](DeviceAddress& peer) { peer.lid = 0xc000; });
    expect_refused({}, "no interface", [](DeviceAddress& peer) { peer.port = 1; });
    expect_refused({}, "no interface", [](DeviceAddress& peer) { peer.port = 0xffffff; });
    expect_refused({}, "no interface", [](DeviceAddress& peer) { peer.qkey = 0x80010000; });
    expect_refused({}, "subnets", [](DeviceAddress& peer) { peer.host[7] = 1; });
    expect_refused({}, "partition", [](DeviceAddress& peer) { peer.pkey = 0x8001; });
    expect_refused({.pkeys = {0x7fff}}, "partition", [](DeviceAddress&) {});
}

TEST_F(VerbsRoutes, RunningOutOfHandlesLastsUntilOneIsFreed) {
    Pair pair{rig, {.max_ah = 2}};
    EXPECT_EQ(pair.a->create_route(pair.b.address()).status(), Status::kLimitReached);
    pair.a->destroy_route(pair.to_b.route);
    pair.to_b = pair.a.to(pair.b);
    pair.expect_traffic_both_ways();
}

// Without this check, several tests here could not fail.
TEST_F(VerbsRoutes, ShmverbsReportsAHandleDestroyedUnderAPost) {
    Pair pair{rig};
    pair.a.send(pair.to_b, "sent, but no completion covers it");
    pair.a->destroy_route(pair.to_b.route);
    const Texts violations = rig.take_violations();
    ASSERT_EQ(violations.size(), 1U);
    EXPECT_TRUE(says(violations[0], "address handle destroyed"));
}

}  // namespace
}  // namespace uct_ud::verbs_test
