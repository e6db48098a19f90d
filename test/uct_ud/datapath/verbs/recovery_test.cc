// Whatever the adapter does, every post finishes and traffic resumes, or the death is reported.
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <random>
#include <thread>

#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

using VerbsRecovery = ShmverbsFixture;
using VerbsAddressChange = ShmverbsFixture;
using VerbsFork = ShmverbsFixture;

TEST_F(VerbsRecovery, TheRestOfAPartialPostIsPostedAgain) {
    Pair pair{rig};
    script(pair.a_adapter, {Fate::kDeliver, Fate::kDeliver, Fate::kRefuse});
    pair.a.send_batch(pair.to_b, numbers(5));
    EXPECT_EQ(pair.a.finished(), 5U);
    EXPECT_EQ(pair.b.receive(), numbers(5));
    EXPECT_EQ(pair.a->error_count(), 1U);
}

TEST_F(VerbsRecovery, ARefusedSignaledPostFinishesOnlyAfterThoseBeforeIt) {
    for (const Link link : {Link::kInfiniBand, Link::kEfa}) {
        Pair pair{rig, {.link = link}};
        script(pair.a_adapter, {Fate::kStall, Fate::kRefuse, Fate::kRefuse});
        pair.a.send_batch(pair.to_b, {"posted", "refused"});
        EXPECT_EQ(pair.a.finished(), 0U);
        pair.a_adapter.resume();
        EXPECT_EQ(pair.a.finished(), 2U);
        EXPECT_EQ(pair.b.receive(), Texts{"posted"});
    }
}

TEST_F(VerbsRecovery, ARefusedPostCoversNoTail) {
    Pair pair{rig};
    script(pair.a_adapter, {Fate::kDeliver, Fate::kRefuse});
    pair.a.send(pair.to_b, "posted");
    pair.a.send(pair.to_b, "refused", Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 2U);
}

TEST_F(VerbsRecovery, PostsFinishEvenIfTheMarkerIsRefused) {
    Pair pair{rig};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "stuck");
    fail_calls("ibv_post_send", ENOMEM);
    pair.a->signal_tail();
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 0U);
    rig.on_call(nullptr);
    pair.a_adapter.resume();
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, AFailedDoorbellIsClearedByAReset) {
    Pair pair{rig};
    script(pair.a_adapter, {Fate::kBreakDoorbell, Fate::kBreakDoorbell});
    pair.a.send(pair.to_b, "queued", Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 1U);
    pair.a.send_batch(pair.to_b, numbers(3));
    EXPECT_EQ(pair.a.finished(), 4U);
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 0U);
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, AStoppedSendQueueResumesWithoutLosingReceives) {
    Pair pair{rig};
    pair.b.send(pair.to_a, "waiting");
    script(pair.a_adapter, {Fate::kDeliver, Fate::kFail});
    for (const std::string& text : numbers(4)) pair.a.send(pair.to_b, text);
    EXPECT_EQ(pair.a.finished(), 4U);
    EXPECT_EQ(pair.a->error_count(), 3U);
    EXPECT_EQ(pair.b.receive(), Texts{"0"});
    EXPECT_EQ(pair.a.receive(), Texts{"waiting"});
    pair.expect_traffic_both_ways();
    EXPECT_EQ(pair.a.logged.find("was reset"), std::string::npos);
}

TEST_F(VerbsRecovery, AStoppedSendQueueThatWillNotResumeIsReset) {
    Pair pair{rig};
    script(pair.a_adapter, {Fate::kFail});
    pair.a.send(pair.to_b, "fails");
    fail_calls("ibv_modify_qp", EINVAL, 1);
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_TRUE(says(pair.a.logged, "was reset"));
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, AStoppedSendQueueThatWillNotFlushIsReset) {
    Pair pair{rig, {.flushes_stopped_sends = false}};
    script(pair.a_adapter, {Fate::kFail});
    pair.a.send(pair.to_b, "fails");
    pair.a.send(pair.to_b, "is never flushed", Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_NE(pair.a->arm(false), kNever);
    EXPECT_TRUE(eventually([&] { return pair.a.finished() == 2; }));
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, ASendQueueThatGoesOnFlushingIsResetWhateverStateItReports) {
    for (const bool stops : {true, false}) {
        Pair pair{rig, {.flushes_until_reset = true, .stops_on_failed_send = stops}};
        script(pair.a_adapter, {Fate::kFail});
        pair.a.send(pair.to_b, "fails");
        EXPECT_EQ(pair.a.finished(), 1U);
        pair.a.send(pair.to_b, "is flushed");
        EXPECT_EQ(pair.a.finished(), 2U);
        pair.expect_traffic_both_ways();
    }
}

TEST_F(VerbsRecovery, AReceiveQueueThatGoesOnFlushingIsReset) {
    Pair pair{rig, {.flushes_until_reset = true}};
    pair.b_adapter.inject(pair.b.address().port, std::vector<std::byte>(5000));
    EXPECT_EQ(pair.b->poll().count, 0U);
    ASSERT_FALSE(pair.b->maintain());
    ASSERT_TRUE(says(pair.b.logged, "was reset"));
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, AHungSendQueueIsResetAndAnIdleUnsignaledOneIsNot) {
    Pair pair{
        rig, {}, [](Config& config) { config.peer_timeout = std::chrono::milliseconds{100}; }};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "hangs", Post::kSignaled);
    pair.b.send(pair.to_a, "has gone, but asked for no completion");
    EXPECT_NE(pair.a->arm(true), kNever);
    ASSERT_TRUE(eventually([&] {
        return !pair.a->maintain() && !pair.b->maintain() &&
               pair.a.finished() + pair.b.finished() == 2;
    }));
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 0U);
    EXPECT_EQ(pair.a->error_count(), 1U);
    EXPECT_EQ(pair.b->error_count(), 0U);
    pair.a_adapter.resume();
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, AQueuePairInErrorRestartsWithItsNumberAndAllItsReceives) {
    Pair pair{rig, {.link = Link::kRoce, .fails_like_soft_roce = true}};
    for (int round = 0; round < 3; ++round) {
        script(pair.a_adapter, {Fate::kFail});
        pair.a.send(pair.to_b, "fails");
        if (round == 1) pair.a->poll();
        if (round == 2) pair.a->arm(false);
        EXPECT_FALSE(pair.a->maintain());
        const Texts flood = numbers(pair.a->info().rx_depth);
        for (const std::string& text : flood) pair.b.send(pair.to_a, text, Post::kSignaled);
        EXPECT_EQ(pair.a.receive(), flood);
        pair.b.finished();
    }
    EXPECT_EQ(pair.a.finished(), 3U);
    EXPECT_EQ(pair.a->error_count(), 3U);
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, EfaIsNeverReset) {
    Pair pair{rig, *shmverbs::find_profile("efa")};
    pair.a.send(pair.to_b, "unfinished");
    pair.a_adapter.break_queue_pairs();
    pair.a_adapter.raise(IBV_EVENT_QP_FATAL);
    EXPECT_TRUE(says(pair.a->maintain().message(), "open a new interface"));
    EXPECT_EQ(pair.a.finished(), 1U);
}

TEST_F(VerbsRecovery, TheCurrentBatchOutlivesAReset) {
    Pair pair{rig};
    pair.a.send(pair.to_b, "being read");
    const ReceivedBatch batch = pair.b->poll();
    ASSERT_EQ(batch.count, 1U);
    pair.b_adapter.break_queue_pairs();
    pair.b_adapter.raise(IBV_EVENT_QP_FATAL);
    ASSERT_FALSE(pair.b->maintain());
    for (const std::string& text : numbers(200)) pair.a.send(pair.to_b, text);
    pair.b_adapter.inject(pair.b.address().port, {});  // settles the arrivals
    EXPECT_EQ(BareNode::text_of(batch.packets[0]), "being read");
    EXPECT_EQ(pair.b.receive(), numbers(127));
}

TEST_F(VerbsRecovery, APacketTooLongForAnyBufferIsCountedAndSurvived) {
    Pair pair{rig};
    pair.a.send(pair.to_b, "before");
    pair.b_adapter.inject(pair.b.address().port, std::vector<std::byte>(5000));
    const ReceivedBatch batch = pair.b->poll();
    ASSERT_EQ(batch.count, 1U);
    EXPECT_EQ(BareNode::text_of(batch.packets[0]), "before");
    EXPECT_FALSE(pair.b->maintain());
    EXPECT_EQ(pair.b->error_count(), 1U);
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, RefusedReceivesArePostedLater) {
    Pair pair{rig};
    pair.a.send_batch(pair.to_b, numbers(16));
    ASSERT_EQ(pair.b->poll().count, 16U);
    int calls = 0;
    rig.on_call([&](const shmverbs::Call& call) {
        return call.function == "ibv_post_recv" && ++calls > 3 ? ENOMEM : 0;
    });
    pair.b.receive();
    EXPECT_GT(pair.b->error_count(), 0U);
    EXPECT_NE(pair.b->arm(false), kNever);
    rig.on_call(nullptr);
    pair.b.receive();
    for (const std::string& text : numbers(200)) pair.a.send(pair.to_b, text);
    EXPECT_EQ(pair.b.receive(), numbers(128));
}

TEST_F(VerbsRecovery, OneFailedPollIsSurvived) {
    Pair pair{rig};
    fail_calls("ibv_poll_cq", EIO, 1);
    EXPECT_EQ(pair.a.receive(), Texts{});
    EXPECT_FALSE(pair.a->maintain());
    pair.b.send(pair.to_a, "unreaped", Post::kSignaled);
    fail_calls("ibv_poll_cq", EIO, 1);
    EXPECT_EQ(pair.b.finished(), 1U);
    EXPECT_EQ(pair.a.receive(), Texts{"unreaped"});
    EXPECT_EQ(pair.a->error_count() + pair.b->error_count(), 2U);
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsRecovery, ADeadDeviceIsReportedAndFinishesEveryPost) {
    const std::vector<std::pair<std::string, std::function<void(Pair&)>>> deaths{
        {"the device has failed", [](Pair& pair) { pair.a_adapter.raise(IBV_EVENT_DEVICE_FATAL); }},
        {"a completion queue has failed",
         [](Pair& pair) { pair.a_adapter.raise(IBV_EVENT_CQ_ERR); }},
        {"changed the port's LID", [](Pair& pair) { pair.a_adapter.set_lid(999); }},
        {"cannot be restarted", [&](Pair&) { fail_calls("ibv_poll_cq", EIO); }},
        {"cannot be restarted",
         [&](Pair& pair) {
             pair.a_adapter.break_queue_pairs();
             fail_calls("ibv_modify_qp", EIO);
         }},
    };
    for (const auto& [words, kill] : deaths) {
        rig.on_call(nullptr);
        Pair pair{rig};
        pair.a_adapter.stall();
        pair.a.send(pair.to_b, "stuck");
        kill(pair);
        EXPECT_EQ(pair.a->arm(false), 0);
        const Error error = pair.a->maintain();
        EXPECT_EQ(error.status(), Status::kDeviceError);
        EXPECT_TRUE(says(error.message(), words));
        EXPECT_EQ(pair.a_adapter.objects().qps, 0);
        pair.a.send(pair.to_b, "late");
        pair.a.send_batch(pair.to_b, numbers(2));
        pair.a_adapter.raise(IBV_EVENT_DEVICE_FATAL);
        pair.a_adapter.raise(IBV_EVENT_GID_CHANGE);
        EXPECT_STREQ(pair.a->maintain().message(), error.message());
        EXPECT_EQ(pair.a.finished(), 4U);
        EXPECT_EQ(pair.a.receive(), Texts{});
        EXPECT_EQ(pair.a->arm(true), kNever);
        EXPECT_EQ(pair.a->create_route(pair.b.address()).status(), Status::kDeviceError);
    }
}

// The buffer of each finished post is overwritten at once, which shmverbs reports if it is early.
TEST_F(VerbsRecovery, RandomFaultsNeverFinishAPostEarlyOrLeaveOneUnfinished) {
    for (const std::string& name : shmverbs::profile_names()) {
        SCOPED_TRACE(name);
        Profile profile = *shmverbs::find_profile(name);
        profile.max_wr = 12;
        Pair pair{rig, profile};
        std::minstd_rand random{1};
        const bool survives_reset = profile.link != Link::kEfa;
        pair.a_adapter.on_send([random, survives_reset](const Datagram&) mutable {
            constexpr std::array kFaults{Fate::kStall, Fate::kFail, Fate::kRefuse, Fate::kRefuse,
                                         Fate::kBreakDoorbell};
            const std::size_t draw = random() % 60;
            return draw < kFaults.size() - (survives_reset ? 0 : 1) ? kFaults[draw]
                                                                    : Fate::kDeliver;
        });
        std::deque<Piece> unfinished;
        const auto reap = [&] {
            for (std::uint32_t count = pair.a->reap(); count > 0; --count, unfinished.pop_front()) {
                ASSERT_FALSE(unfinished.empty());
                *unfinished.front().data() = std::byte{0};
            }
        };
        std::size_t received = 0;
        for (int step = 0; step < 2000; ++step) {
            const std::size_t count =
                std::min<std::size_t>(random() % 4, pair.a->info().tx_depth - unfinished.size());
            std::vector<Post> posts(count);
            for (Post& post : posts) {
                post = {&unfinished.emplace_back(pair.a.piece("data")), 1,
                        random() % 8 == 0 ? Post::kSignaled : 0, pair.to_b};
            }
            if (count == 1 && step % 2 == 0 && pair.a->info().max_pieces > 1) {
                const Piece whole = *posts[0].pieces;
                const std::array halves{Piece{whole.address, 2, whole.key},
                                        Piece{whole.address + 2, 2, whole.key}};
                pair.a->post_pair(halves, posts[0].flags, pair.to_b);
            } else if (count == 1) {
                pair.a->post_one(*posts[0].pieces, posts[0].flags, pair.to_b);
            } else {
                pair.a->post(posts);
            }
            if (random() % 4 == 0) pair.a->signal_tail();
            if (random() % 4 == 0) pair.a_adapter.resume();
            if (random() % 2 == 0) reap();
            for (const std::string& text : pair.b.receive()) received += text == "data" ? 1U : 0U;
        }
        pair.a->signal_tail();
        EXPECT_TRUE(eventually([&] {
            pair.a_adapter.resume();
            reap();
            return unfinished.empty();
        }));
        EXPECT_GT(received, 200U);
    }
}

TEST_F(VerbsRecovery, AForkedChildLeavesTheParentsObjectsAlone) {
    std::optional<BareNode> node{config_for(rig.add())};
    const int objects = rig.objects().total();
    const pid_t child = fork();
    if (child == 0) {
        node.reset();
        _exit(rig.objects().total() == objects ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

TEST_F(VerbsFork, ProtectionIsAskedForBeforeAnyDeviceIsOpened) {
    if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) GTEST_SKIP() << "see verbs_test_old_kernel";
    rig.add();
    ASSERT_TRUE(list_devices({}));
    EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

TEST_F(VerbsAddressChange, APortFlapIsOnlyLoss) {
    Pair pair{rig};
    pair.a_adapter.set_port_active(false);
    EXPECT_FALSE(pair.a->maintain());
    pair.a.send(pair.to_b, "lost", Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 1U);
    pair.a_adapter.set_port_active(true);
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a.logged, "shm1:1: the port is down\nshm1:1: the port is up\n");
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsAddressChange, AChangeToAnotherEntryDisturbsNothing) {
    Adapter& adapter = rig.add({.link = Link::kRoce, .gids = {{}, {"::ffff:10.0.0.1"}}});
    BareNode node{config_for(adapter)};
    node.send(node.to(node), "waiting");
    adapter.set_gids({{"::ffff:10.0.0.1"}, {"::ffff:10.0.0.1"}, {"::ffff:10.9.9.9"}});
    EXPECT_FALSE(node->maintain());
    EXPECT_EQ(node.receive(), Texts{"waiting"});
}

TEST_F(VerbsAddressChange, AGidIsFollowedToItsNewSlot) {
    Pair pair{rig, {.link = Link::kRoce}};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "holds the old handle");
    pair.a_adapter.set_gids(
        {{}, {}, {"::ffff:10.0.0.2", 1}, {"::ffff:10.9.9.9"}, {"::ffff:10.0.0.2"}});
    EXPECT_FALSE(pair.a->maintain());
    pair.a_adapter.resume();
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_EQ(pair.b.receive(), Texts{"holds the old handle"});

    fail_calls("ibv_create_ah", ETIMEDOUT, 1);
    pair.await_handle();
    const std::uint64_t before = pair.a.finished();
    std::vector<int> slots;
    pair.a_adapter.on_send([&](const Datagram& datagram) {
        slots.push_back(datagram.path.grh.sgid_index);
        return Fate::kDeliver;
    });
    pair.a.send(pair.to_b, "finds one");
    pair.a->signal_tail();
    EXPECT_EQ(pair.a.finished(), before + 1);
    EXPECT_EQ(pair.b.receive(), Texts{"finds one"});
    EXPECT_EQ(slots, (std::vector{4, 4}));
}

TEST_F(VerbsAddressChange, AGidMayComeAndGoOnADeviceThatCannotRestartAQueuePair) {
    Pair pair{rig, {.link = Link::kRoce}};
    fail_calls("ibv_modify_qp", EINVAL);
    pair.a.send(pair.to_b, "unsignaled");
    EXPECT_EQ(pair.b.receive(), Texts{"unsignaled"});
    pair.a_adapter.set_gids({{"::ffff:10.9.9.9"}});
    EXPECT_FALSE(pair.a->maintain());
    pair.a->signal_tail();
    pair.a_adapter.set_gids({{"::ffff:10.9.9.9"}, {"::ffff:10.0.0.2"}});
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a_adapter.objects().ahs, 1);  // the marker's; the old ones have gone
    pair.await_handle();
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsAddressChange, AGidMayKeepMovingUnderStalledSends) {
    Adapter& adapter = rig.add({.link = Link::kRoce});
    BareNode node{config_for(adapter)};
    const Destination self = node.to(node);
    adapter.stall();
    std::vector<shmverbs::GidSlot> gids{{"::ffff:10.0.0.2"}};
    for (const std::string& text : numbers(3)) {
        node.send(self, text, Post::kSignaled);
        gids.insert(gids.begin(), 4, {});
        adapter.set_gids(gids);
        EXPECT_FALSE(node->maintain());
    }
    EXPECT_EQ(node.finished(), 0U);
    adapter.resume();
    EXPECT_EQ(node.finished(), 3U);
    EXPECT_EQ(node.receive(), numbers(3));
}

TEST_F(VerbsAddressChange, SendsAreLostWhileTheGidIsGone) {
    Pair pair{rig, {.link = Link::kRoce}};
    pair.a_adapter.set_gids({{}, {}, {}, {"::ffff:10.9.9.9"}});
    EXPECT_FALSE(pair.a->maintain());
    pair.a.send(pair.to_b, "must not leave under another address");
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_TRUE(says(pair.a->create_route(pair.b.address()).error().message(), "::ffff:10.0.0.2"));
    EXPECT_NE(pair.a->arm(false), kNever);

    // The event is used up on a table that cannot be read, so only the timer finds the GID.
    pair.a_adapter.set_gids({{"::ffff:10.0.0.2"}});
    fail_calls("ibv_query_gid_ex", EIO);
    EXPECT_FALSE(pair.a->maintain());
    rig.on_call(nullptr);
    EXPECT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    pair.await_handle();
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsAddressChange, APartitionKeyIsFollowedToItsNewSlot) {
    Pair pair{rig, {.pkeys = {0x8005, 0, 0}}};
    pair.a_adapter.set_pkeys({0x8006, 0, 0});
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_TRUE(says(pair.a.logged, "is gone"));
    pair.a_adapter.set_pkeys({0x8006, 0, 0x8005});
    EXPECT_FALSE(pair.a->maintain());
    pair.expect_traffic_both_ways();
}

}  // namespace
}  // namespace uct_ud::verbs_test
