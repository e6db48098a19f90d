// The seam's contract on a healthy adapter: posting, finishing, receiving and sleeping.
#include <poll.h>

#include <algorithm>
#include <set>

#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

using VerbsSend = ShmverbsFixture;
using VerbsReceive = ShmverbsFixture;
using VerbsSleep = ShmverbsFixture;

bool wakes(const BareNode& node, int timeout_ms) {
    std::vector<pollfd> fds;
    for (const int fd : node->event_fds()) fds.push_back({.fd = fd, .events = POLLIN});
    return poll(fds.data(), fds.size(), timeout_ms) > 0;
}

TEST_F(VerbsSend, ASignaledPostFinishesThoseBeforeIt) {
    Pair pair{rig};
    pair.a.send(pair.to_b, "one");
    pair.a.send(pair.to_b, "two", Post::kInline);
    EXPECT_EQ(pair.a.finished(), 0U);
    pair.a.send(pair.to_b, "three", Post::kSignaled);
    pair.a.send(pair.to_b, "four");
    EXPECT_EQ(pair.a.finished(), 3U);
    EXPECT_EQ(pair.b.receive(), (Texts{"one", "two", "three", "four"}));
}

TEST_F(VerbsSend, BatchesOfEverySizeArriveInOrder) {
    Pair pair{rig};
    std::uint64_t posted = 0;
    for (std::size_t size = 0; size <= kMaxPostBatch; ++size) {
        pair.a.send_batch(pair.to_b, numbers(size));
        ASSERT_EQ(pair.b.receive(), numbers(size));
        ASSERT_EQ(pair.a.finished(), posted += size);
    }
}

TEST_F(VerbsSend, PiecesAreJoined) {
    Pair pair{rig};
    ASSERT_EQ(pair.a->info().max_pieces, kMaxPieces);
    const std::array pieces{pair.a.piece("a"), pair.a.piece("bb"), pair.a.piece("c"),
                            pair.a.piece("dd"), pair.a.piece("e")};
    pair.a->post(std::array{Post{pieces.data(), 5, 0, pair.to_b},
                            Post{pieces.data(), 2, Post::kInline, pair.to_b}});
    EXPECT_EQ(pair.b.receive(), (Texts{"abbcdde", "abb"}));
}

TEST_F(VerbsSend, NothingFinishesWhileTheDeviceMayReadIt) {
    Pair pair{rig};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "one", Post::kSignaled);
    pair.a.send(pair.to_b, "two", Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 0U);
    pair.a_adapter.release();
    EXPECT_EQ(pair.a.finished(), 1U);
    pair.a_adapter.release();
    EXPECT_EQ(pair.a.finished(), 2U);
}

TEST_F(VerbsSend, TheMarkerFreesAFullUnsignaledQueueAndIsSeenNowhere) {
    Pair pair{rig, {.max_wr = 8}};
    const std::uint32_t depth = pair.a->info().tx_depth;
    ASSERT_EQ(depth, 7U);
    for (std::uint32_t round = 1; round <= 3; ++round) {
        for (const std::string& text : numbers(depth)) pair.a.send(pair.to_b, text);
        pair.a->signal_tail();
        EXPECT_EQ(pair.a.finished(), round * depth);
        EXPECT_EQ(pair.b.receive(), numbers(depth));
    }
    EXPECT_EQ(pair.a.receive(), Texts{});
    EXPECT_EQ(pair.a->error_count() + pair.b->error_count(), 0U);
}

TEST_F(VerbsSend, NoMarkerFollowsATailThatIsCovered) {
    Pair pair{rig};
    pair.a_adapter.stall();
    pair.a->signal_tail();
    pair.a.send(pair.to_b, "alone", Post::kSignaled);
    pair.a->signal_tail();
    pair.a.send_batch(pair.to_b, {"first", "last"});
    pair.a->signal_tail();
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 3U);
    pair.a.send(pair.to_b, "unsignaled");
    pair.a->signal_tail();
    pair.a->signal_tail();
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 5U);
}

TEST_F(VerbsSend, ASecondMarkerWaitsForTheSlotOfTheFirst) {
    Pair pair{rig, {.max_wr = 4}};
    pair.a_adapter.stall();
    for (const std::string& text : numbers(3)) {
        pair.a.send(pair.to_b, text);
        pair.a->signal_tail();
    }
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 4U);
    pair.a_adapter.resume();
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_EQ(pair.a.finished(), 3U);
}

TEST_F(VerbsSend, UnorderedCompletionsFinishInOrder) {
    Pair pair{rig, {.link = Link::kEfa}};
    ASSERT_FALSE(pair.a->info().ordered_completions);
    pair.a_adapter.stall();
    for (const std::string& text : numbers(4)) pair.a.send(pair.to_b, text);
    pair.a->signal_tail();
    ASSERT_EQ(pair.a_adapter.stalled_sends(), 4U);
    pair.a_adapter.release(3);
    pair.a_adapter.release(1);
    EXPECT_EQ(pair.a.finished(), 0U);
    pair.a_adapter.release(0);
    EXPECT_EQ(pair.a.finished(), 2U);
    pair.a_adapter.release(0);
    EXPECT_EQ(pair.a.finished(), 4U);
    EXPECT_EQ(pair.b.receive(), (Texts{"3", "1", "0", "2"}));
}

TEST_F(VerbsSend, SignalAllCanBeForced) {
    Pair pair{rig, {}, [](Config& config) { config.signal_all = true; }};
    EXPECT_FALSE(pair.a->info().ordered_completions);
    for (const std::string& text : numbers(40)) pair.a.send(pair.to_b, text);
    EXPECT_EQ(pair.a.finished(), 40U);
}

TEST_F(VerbsSend, AnOversizeDatagramNeverReachesTheDevice) {
    Pair pair{rig, {.mtu = 256}};
    pair.a.send(pair.to_b, "before");
    pair.a.send(pair.to_b, std::string(257, 'x'), Post::kSignaled);
    EXPECT_EQ(pair.a.finished(), 2U);
    pair.a.send_batch(pair.to_b, {"in", std::string(257, 'x'), "batch"});
    EXPECT_EQ(pair.a.finished(), 5U);
    EXPECT_EQ(pair.b.receive(), (Texts{"before", "in", "batch"}));
    EXPECT_EQ(pair.a->error_count(), 2U);
}

TEST_F(VerbsSend, ClosingWithStalledPostsFreesEverything) {
    Pair pair{rig};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "never read");
    EXPECT_EQ(pair.a_adapter.stalled_sends(), 1U);
}

TEST_F(VerbsReceive, TheStatedDepthHoldsAfterAnyPoll) {
    for (const std::uint32_t slots : {3U, 8U, 40U, 300U}) {
        Pair pair{rig, {.max_wr = slots}, [](Config& config) { config.rx_queue_depth = 300; }};
        const std::uint32_t depth = pair.b->info().rx_depth;
        EXPECT_GE(depth, slots * 2 / 3);
        const auto arrive = [&](std::uint32_t count) {
            for (std::uint32_t i = 0; i < count; ++i)
                pair.b_adapter.inject(pair.b.address().port, {});
        };
        // The worst case leaves a remainder unposted and then takes a full batch.
        for (std::uint32_t remainder = 0; remainder < std::min(depth, 17U); ++remainder) {
            arrive(remainder);
            std::uint32_t waiting = remainder - pair.b->poll().count;
            arrive(depth - waiting);
            waiting = depth - pair.b->poll().count;
            arrive(depth - waiting);
            ASSERT_EQ(pair.b.receive().size(), depth) << slots << " slots, " << remainder;
        }
    }
}

TEST_F(VerbsReceive, NothingIsRepostedByThePollThatDeliversALonePacket) {
    Pair pair{rig};
    int reposts = 0;
    rig.on_call([&](const shmverbs::Call& call) {
        reposts += call.function == "ibv_post_recv" ? 1 : 0;
        return 0;
    });
    for (int i = 0; i < 300; ++i) {
        ASSERT_EQ(pair.b->poll().count, 0U);
        pair.a.send(pair.to_b, "ping", Post::kSignaled);
        const int before = reposts;
        ASSERT_EQ(pair.b->poll().count, 1U);
        ASSERT_EQ(reposts, before);
        pair.a.finished();
    }
    EXPECT_GT(reposts, 250);
}

TEST_F(VerbsReceive, DatagramsStartCacheLinesInDifferentSets) {
    Pair pair{rig};
    std::set<std::uintptr_t> sets;
    for (int i = 0; i < 64; ++i) {
        pair.a.send(pair.to_b, "x");
        const ReceivedBatch batch = pair.b->poll();
        ASSERT_EQ(batch.count, 1U);
        const auto address = reinterpret_cast<std::uintptr_t>(batch.packets[0].data);
        EXPECT_EQ(address % 64, 0U);
        sets.insert(address / 64 % 64);
    }
    EXPECT_EQ(sets.size(), 64U);
}

TEST_F(VerbsReceive, AnMtuCapDoesNotShrinkTheBuffers) {
    BareNode large{config_for(rig.add())};
    Config config = config_for(rig.add());
    config.mtu = 256;
    BareNode capped{config};
    EXPECT_EQ(capped.address().mtu, 256);
    large.send(large.to(capped), std::string(4096, 'x'));
    EXPECT_EQ(capped.receive(), Texts{std::string(4096, 'x')});
}

TEST_F(VerbsReceive, RetainedPacketsStayInPlaceAndCostNoDepth) {
    Pair pair{rig, {}, [](Config& config) { config.rx_spare_buffers = 10; }};
    for (int round = 0; round < 3; ++round) {
        pair.a.send_batch(pair.to_b, numbers(10));
        const ReceivedBatch batch = pair.b->poll();
        ASSERT_EQ(batch.count, 10U);
        const std::vector<Received> kept(batch.packets, batch.packets + batch.count);
        for (const Received& packet : kept) EXPECT_EQ(pair.b->retain(packet), packet.data);
        if (round == 1) {
            pair.b_adapter.break_queue_pairs();
            pair.b_adapter.raise(IBV_EVENT_QP_FATAL);
            ASSERT_FALSE(pair.b->maintain());
        }
        const Texts flood(pair.b->info().rx_depth, "flood");
        for (int lap = 0; lap < 3; ++lap) {
            for (const std::string& text : flood) pair.a.send(pair.to_b, text, Post::kSignaled);
            ASSERT_EQ(pair.b.receive(), flood);
            pair.a.finished();
        }
        for (std::size_t i = 0; i < kept.size(); ++i) {
            EXPECT_EQ(BareNode::text_of(kept[i]), std::to_string(i));
            pair.b->release(kept[i].data);
        }
    }
}

TEST_F(VerbsSleep, EachPacketWakesTheSleeperOnce) {
    Pair pair{rig};
    for (const std::string& text : numbers(3)) {
        ASSERT_EQ(pair.b->arm(false), kNever);
        EXPECT_FALSE(wakes(pair.b, 0));
        pair.a.send(pair.to_b, text);
        ASSERT_TRUE(wakes(pair.b, 60'000));
        EXPECT_EQ(pair.b.receive(), Texts{text});
    }
}

TEST_F(VerbsSleep, APacketThatCameBeforeArmingForbidsSleepAndIsNotLost) {
    Pair pair{rig};
    pair.a.send(pair.to_b, "early");
    EXPECT_EQ(pair.b->arm(false), 0);
    pair.a.send(pair.to_b, "later");
    EXPECT_EQ(pair.b->arm(false), 0);
    EXPECT_EQ(pair.b.receive(), (Texts{"early", "later"}));
    EXPECT_EQ(pair.b->arm(false), kNever);
}

TEST_F(VerbsSleep, AFinishedPostWakesOnlyWhoeverWantsIt) {
    Pair pair{rig};
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "slow", Post::kSignaled);
    ASSERT_GT(pair.a->arm(true), kSecond);
    pair.a_adapter.resume();
    EXPECT_TRUE(wakes(pair.a, 60'000));
    EXPECT_EQ(pair.a->arm(true), 0);
    EXPECT_EQ(pair.a->arm(false), kNever);
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_EQ(pair.a->arm(true), kNever);
}

TEST_F(VerbsSleep, ADeviceEventWakesUntilItIsHandled) {
    Pair pair{rig};
    ASSERT_EQ(pair.a->arm(false), kNever);
    pair.a_adapter.raise(IBV_EVENT_SM_CHANGE);
    EXPECT_TRUE(wakes(pair.a, 0));
    EXPECT_EQ(pair.a->arm(false), 0);
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a->arm(false), kNever);
}

TEST_F(VerbsSleep, WithoutCompletionEventsSleepIsShort) {
    const auto expect_short_sleep = [](const BareNode& node) {
        const Nanos sleep = node->arm(true);
        EXPECT_GT(sleep, 0);
        EXPECT_LE(sleep, kMillisecond);
    };
    Pair no_interrupts{rig, {.completion_events = false}};
    EXPECT_EQ(no_interrupts.a->event_fds().size(), 2U);
    expect_short_sleep(no_interrupts.a);
    no_interrupts.expect_traffic_both_ways();

    fail_calls("ibv_create_comp_channel", ENOSYS);
    expect_short_sleep(BareNode{config_for(rig.add())});
    fail_calls("ibv_req_notify_cq", EOPNOTSUPP);
    expect_short_sleep(BareNode{config_for(rig.add())});
}

}  // namespace
}  // namespace uct_ud::verbs_test
