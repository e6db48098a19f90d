// Whole interfaces on adapters with small limits, odd tables and faults.
#include <algorithm>
#include <atomic>
#include <random>

#include "cluster.h"

namespace uct_ud::verbs_test {
namespace {

using namespace std::chrono_literals;
using test::Node;

using VerbsAdapter = ShmverbsFixture;
using VerbsRoce = ShmverbsFixture;
using VerbsHandles = ShmverbsFixture;
using VerbsOutage = ShmverbsFixture;

TEST_F(VerbsAdapter, OpeningAdaptsToEachAndReportsItsLimits) {
    struct Case {
        Profile profile;
        std::size_t max_inline, max_zero_copy_iov, tx_queue_depth;
        bool ordered;
    };
    for (const Case& each : {Case{*shmverbs::find_profile("efa"), 16, 1, 255, false},
                             Case{*shmverbs::find_profile("roce"), 32, 4, 255, true},
                             Case{*shmverbs::find_profile("no_inline"), 0, 4, 255, true},
                             Case{*shmverbs::find_profile("minimal"), 0, 0, 15, true},
                             Case{{.max_inline = 0, .max_sge = 1, .max_wr = 3}, 0, 0, 2, true}}) {
        Cluster net;
        Node& a = net.add_on(rig.add(each.profile));
        const Capabilities& got = a->capabilities();
        EXPECT_EQ(got.mtu, each.profile.mtu);
        EXPECT_EQ(got.max_inline, each.max_inline);
        EXPECT_EQ(got.max_zero_copy_iov, each.max_zero_copy_iov);
        EXPECT_EQ(got.tx_queue_depth, each.tx_queue_depth);
        EXPECT_EQ(got.ordered_completions, each.ordered);

        Stream& stream = net.establish(a, net.add_on(rig.add(each.profile)));
        EXPECT_TRUE(net.carries(stream, 300));
        EXPECT_TRUE(net.carries(stream, 50, Stream::kFull));
        const test::Memory memory = net.memory(a, 900);
        test::Done& sent = net.done();
        ASSERT_EQ(stream.try_send_from(memory.bytes, memory.region, &sent), Status::kInProgress);
        EXPECT_EQ(net.wait(sent), Status::kOk);
        EXPECT_TRUE(net.buffers_return(a));
    }
}

TEST_F(VerbsAdapter, PeersWithDifferentMtusUseTheSmaller) {
    Cluster net;
    Node& wide = net.add_on(rig.add());
    Stream& down = net.establish(wide, net.add_on(rig.add({.mtu = 256})));
    EXPECT_EQ(down->max_message(), 256 - wire::kHeaderSize);
    EXPECT_TRUE(net.carries(down, 20, Stream::kFull));
    EXPECT_TRUE(net.carries(net.reverse(down), 20, Stream::kFull));
}

TEST_F(VerbsAdapter, SixteenBusyEndpointsShareAnEightEntrySendQueue) {
    Adapter& peers_adapter = rig.add();
    bool saturate = true;
    Cluster net;
    net.config.tx_queue_depth = 8;
    Node& hub = net.add_on(rig.add({.late_polls = 2}));
    net.config.tx_queue_depth = net.config.tx_buffers = net.config.rx_queue_depth = 64;
    std::vector<Stream*> out;
    std::vector<Stream*> in;
    for (int i = 0; i < 16; ++i) {
        Node& peer = net.add_on(peers_adapter);
        out.push_back(&net.establish(hub, peer));
        if (i == 15) {
            peer.pause();
        } else {
            in.push_back(&net.reverse(*out.back()));
        }
    }
    for (Stream* stream : in) stream->send(100, 2000);
    for (Stream* stream : out) {
        const auto keep_sending = [&saturate, stream] {
            if (!saturate) return Status::kOk;
            const Status status = stream->try_send(3000);
            return status == Status::kOk ? Status::kInProgress : status;
        };
        test::Request& request = net.request(keep_sending);
        while (stream->endpoint().add_pending(request) == Status::kBusy) stream->fill_window(3000);
    }
    out.pop_back();
    const auto sent = [](const Stream* stream) { return stream->sent(); };
    // The peers' own sends finish only if the hub's ACKs find room among its data.
    for (Stream* stream : in) EXPECT_TRUE(net.deliver(*stream));
    ASSERT_TRUE(net.wait([&] { return std::ranges::max(out, {}, sent)->sent() >= 150; }));
    saturate = false;
    EXPECT_LE(std::ranges::max(out, {}, sent)->sent(), 2 * std::ranges::min(out, {}, sent)->sent());
    EXPECT_TRUE(net.wait([&] {
        return std::ranges::all_of(out,
                                   [](const Stream* stream) { return stream->is_delivered(); });
    }));
    EXPECT_EQ(hub->stats().device_errors, 0U);
}

TEST_F(VerbsRoce, PacketsForAnotherHostWithTheSameQueueNumberGetNoAnswer) {
    const Profile profile{.link = Link::kRoce, .first_qpn = 0x77};
    Adapter& a_adapter = rig.add(profile);
    Adapter& c_adapter = rig.add(profile);
    std::vector<Bytes> copies;
    int answers = 0;
    Cluster net;
    Node& a = net.add_on(a_adapter);
    Node& b = net.add_on(rig.add(profile));
    Node& c = net.add_on(c_adapter);
    a_adapter.on_send([&](const Datagram& datagram) {
        if (datagram.destination_qpn == 0x77)
            copies.emplace_back(datagram.bytes.begin(), datagram.bytes.end());
        return Fate::kDeliver;
    });
    c_adapter.on_send([&](const Datagram&) {
        ++answers;
        return Fate::kDeliver;
    });

    Stream& stream = net.establish(a, b);
    EXPECT_TRUE(net.carries(stream) && net.carries(net.reverse(stream)));
    test::Done& checked = net.done();
    ASSERT_EQ(stream->check(&checked), Status::kInProgress);
    EXPECT_EQ(net.wait(checked), Status::kOk);
    ASSERT_FALSE(is_error(stream->close()));
    EXPECT_EQ(net.wait_for_failure(b), Status::kClosedByPeer);
    EXPECT_TRUE(net.carries(net.connect(b, a)));

    a_adapter.on_send(nullptr);
    for (const Bytes& copy : copies) {
        c_adapter.inject(0x77, copy);
        c->progress();
    }
    net.run_for(2 * kMillisecond);
    const IfaceStats stats = c->stats();
    EXPECT_GE(stats.dropped_foreign, 3U);
    EXPECT_EQ(stats.dropped_foreign + stats.dropped_stale, copies.size());
    EXPECT_EQ(stats.endpoints + stats.address_handles, 0U);
    EXPECT_EQ(answers, 0);
}

TEST_F(VerbsRoce, TablesInDifferentOrdersMeetOnARoutableAddress) {
    Cluster net;
    Node& a = net.add_on(rig.add({.link = Link::kRoce,
                                  .gids = {{"fe80::1", 1},
                                           {"fe80::1"},
                                           {},
                                           {"2001:db8::1"},
                                           {"::ffff:10.0.0.1", 1},
                                           {"::ffff:10.0.0.1"}}}));
    Node& b = net.add_on(
        rig.add({.link = Link::kRoce,
                 .gids = {{}, {"::ffff:10.0.0.2"}, {"::ffff:10.0.0.2", 1}, {"fe80::2"}}}));
    EXPECT_EQ(a->capabilities().gid_index, 5);
    EXPECT_EQ(b->capabilities().gid_index, 1);
    EXPECT_TRUE(net.carries(net.connect(a, b)));
}

TEST_F(VerbsRoce, PeersOfDifferentFamiliesAreToldBothGidsAndAnOverrideCuresIt) {
    Adapter& dual = rig.add({.link = Link::kRoce, .gids = {{"2001:db8::1"}, {"::ffff:10.0.0.1"}}});
    Cluster net;
    Node& only_ipv6 =
        net.add_on(rig.add({.link = Link::kRoce, .gids = {{"fe80::2"}, {"2001:db8::2"}}}));
    const Result<Endpoint*> refused = net.add_on(dual)->connect(only_ipv6.address());
    ASSERT_EQ(refused.status(), Status::kUnreachable);
    for (const char* part : {"10.0.0.1", "2001:db8::2", "gid_index"}) {
        EXPECT_TRUE(says(refused.error().message(), part));
    }
    net.config.gid_index = 0;
    EXPECT_TRUE(net.carries(net.connect(net.add_on(dual), only_ipv6)));
}

TEST_F(VerbsHandles, PassingFailuresAreRetriedOnEitherSide) {
    for (const bool active_side : {true, false}) {
        Adapter& faulty = rig.add({.link = Link::kRoce});
        Cluster net;
        Node& a = net.add_on(faulty);
        Node& b = net.add_on(rig.add({.link = Link::kRoce}));
        std::atomic<int> failures = 0;
        rig.on_call([&](const shmverbs::Call& call) {
            const bool ours = call.function == "ibv_create_ah" && call.device == faulty.name();
            return ours && ++failures <= 2 ? ETIMEDOUT : 0;
        });
        EXPECT_TRUE(net.carries(active_side ? net.connect(a, b) : net.connect(b, a)));
        EXPECT_EQ(failures, 3);
        rig.on_call(nullptr);
    }
}

TEST_F(VerbsHandles, ALastingFailureEndsOnlyItsConnection) {
    for (const bool active_side : {true, false}) {
        Adapter& faulty = rig.add();
        Cluster net;
        net.config.peer_timeout = 300ms;
        Node& a = net.add_on(faulty);
        Node& b = net.add_on(rig.add());
        Stream& healthy = net.establish(a, net.add_on(rig.add()));
        rig.on_call([&](const shmverbs::Call& call) {
            return call.function == "ibv_create_ah" && call.device == faulty.name() ? EINVAL : 0;
        });
        Node& caller = active_side ? a : b;
        net.connect(caller, active_side ? b : a).send(1);
        ASSERT_EQ(net.wait_for_failure(caller),
                  active_side ? Status::kUnreachable : Status::kTimedOut);
        if (active_side) {
            EXPECT_TRUE(says(a.failures[0].message, "address handle"));
        }
        EXPECT_TRUE(net.carries(healthy));
        EXPECT_EQ(a.failures.size() + b.failures.size(), 1U);
        EXPECT_TRUE(a.accepted.empty() && b.accepted.empty());
        rig.on_call(nullptr);
    }
}

TEST_F(VerbsHandles, APeerWhoseMacHasChangedIsFoundByOldAndNewConnections) {
    Adapter& peer_adapter = rig.add({.link = Link::kRoce});
    Cluster net;
    Node& a = net.add_on(rig.add({.link = Link::kRoce}));
    Stream& old = net.establish(a, net.add_on(peer_adapter));  // keeps the handle alive
    peer_adapter.change_mac();
    ASSERT_TRUE(net.carries(net.connect(a, net.add_on(peer_adapter))));
    peer_adapter.change_mac();
    ASSERT_TRUE(net.carries(net.connect(net.add_on(peer_adapter), a)));
    peer_adapter.change_mac();
    EXPECT_TRUE(net.carries(old));
    EXPECT_TRUE(a.failures.empty());
}

TEST_F(VerbsHandles, AHundredEndpointsOnFourHostsShareFourAndFreeThem) {
    Adapter& adapter = rig.add({.max_ah = 8});
    Cluster net;
    Node& hub = net.add_on(adapter);
    const int own = adapter.objects().ahs;
    std::vector<Stream*> streams;
    for (int host = 0; host < 4; ++host) {
        Adapter& shared = rig.add();
        const std::array peers{&net.add_on(shared), &net.add_on(shared)};
        for (std::size_t i = 0; i < 25; ++i) streams.push_back(&net.connect(hub, *peers[i % 2]));
    }
    for (Stream* stream : streams) ASSERT_TRUE(net.carries(*stream, 2));
    EXPECT_EQ(adapter.objects().ahs, own + 4);
    for (Stream* stream : streams) ASSERT_FALSE(is_error(stream->endpoint().close()));
    EXPECT_TRUE(net.wait([&] { return adapter.objects().ahs == own; }));
}

TEST_F(VerbsOutage, AShortOneIsSurvivedAndAfterALongOneNewEndpointsConnect) {
    constexpr Nanos kTimeout = 600 * kMillisecond;
    const Profile profile{.link = Link::kRoce, .fails_like_soft_roce = true};
    Adapter& adapter = rig.add(profile);
    Cluster net;
    net.config.peer_timeout = std::chrono::nanoseconds{kTimeout};
    Node& a = net.add_on(adapter);
    Node& b = net.add_on(rig.add(profile));
    Stream& out = net.establish(a, b);
    Stream& back = net.reverse(out);
    const auto outage = [&](Nanos length, std::size_t new_slot) {
        out.send(500);
        back.send(500);
        adapter.set_port_active(false);
        adapter.set_gids({});
        net.run_for(length);
        adapter.set_port_active(true);
        net.run_for(20 * kMillisecond);
        std::vector<shmverbs::GidSlot> gids(new_slot);
        gids.push_back({"::ffff:10.0.0.2"});
        adapter.set_gids(gids);
    };
    back->adopt();

    outage(kTimeout / 2, 5);
    EXPECT_TRUE(net.deliver(out) && net.deliver(back));
    EXPECT_TRUE(a.failures.empty() && b.failures.empty());

    outage(2 * kTimeout, 7);
    EXPECT_EQ(net.wait_for_failure(a), Status::kTimedOut);
    EXPECT_EQ(net.wait_for_failure(b), Status::kTimedOut);
    Stream& fresh = net.establish(a, b);
    EXPECT_TRUE(net.carries(fresh) && net.carries(net.reverse(fresh)));
}

TEST_F(VerbsOutage, FailedAndRefusedSendsAreOnlyLossOnEveryAdapter) {
    for (const std::string& name : shmverbs::profile_names()) {
        SCOPED_TRACE(name);
        Adapter& adapter = rig.add(*shmverbs::find_profile(name));
        Cluster net;
        Node& a = net.add_on(adapter);
        Stream& out = net.establish(a, net.add_on(rig.add(*shmverbs::find_profile(name))));
        Stream& back = net.reverse(out);
        const bool survives_reset = name != "efa";
        adapter.on_send([random = std::minstd_rand{7}, survives_reset](const Datagram&) mutable {
            constexpr std::array kFaults{Fate::kFail, Fate::kRefuse, Fate::kBreakDoorbell};
            const std::size_t draw = random() % 200;
            return draw < kFaults.size() - (survives_reset ? 0 : 1) ? kFaults[draw]
                                                                    : Fate::kDeliver;
        });
        back.send(300, 600);
        EXPECT_TRUE(net.carries(out, 300, 600) && net.deliver(back));
        EXPECT_GT(a->stats().device_errors, 0U);
        EXPECT_TRUE(net.buffers_return(a));
    }
}

TEST_F(VerbsOutage, ADeadDeviceFailsEveryEndpointAndOperationOnce) {
    Adapter& adapter = rig.add();
    Cluster net;
    Node& a = net.add_on(adapter);
    Node& b = net.add_on(rig.add());
    Stream& busy = net.establish(a, b);
    net.establish(a, b);
    adapter.stall();
    const test::Memory memory = net.memory(a, 900);
    test::Done& sent = net.done();
    ASSERT_EQ(busy.try_send_from(memory.bytes, memory.region, &sent), Status::kInProgress);
    adapter.raise(IBV_EVENT_DEVICE_FATAL);
    EXPECT_EQ(net.wait(sent), Status::kDeviceError);
    ASSERT_TRUE(net.wait([&] { return a.failures.size() == 2; }));
    EXPECT_TRUE(says(a.failures[0].message, "the device has failed"));
    EXPECT_EQ(a->connect(b.address()).status(), Status::kDeviceError);
}

TEST_F(VerbsOutage, TheBackgroundThreadRepairsWhileTheApplicationIsAway) {
    Adapter& adapter = rig.add({.link = Link::kRoce, .fails_like_soft_roce = true});
    Cluster net;
    Node& b = net.add_on(rig.add({.link = Link::kRoce}));
    net.config.background_progress = true;
    Node& a = net.add_on(adapter);
    Stream& stream = net.establish(a, b);
    a.pause();
    script(adapter, {Fate::kFail, Fate::kRefuse, Fate::kDeliver, Fate::kFail});
    for (int i = 0; i < 3; ++i) ASSERT_EQ(stream.try_send(), Status::kOk);
    adapter.set_gids({{"::ffff:10.0.0.2"}});
    EXPECT_TRUE(net.wait([&] { return stream.is_delivered(); }));
    static_cast<void>(a.close());  // its thread reads the cluster's clock
}

}  // namespace
}  // namespace uct_ud::verbs_test
