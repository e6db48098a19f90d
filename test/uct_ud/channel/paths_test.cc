// Several paths between two hosts: leaving a dead one, spraying bulk, and what handles that takes.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class SeveralPaths : public WireTest {
  protected:
    static constexpr std::uint32_t kWays = 4;
    static constexpr std::size_t kLarge = 1 << 19;
    /// Far below the peer timeout.
    static constexpr Nanos kSoon = 2 * kSecond;

    SeveralPaths() {
        options.device.paths = 16;
        options.device.path_delay = 20 * kMicrosecond;
        options.link.gigabits = 25;
        config.mtu = 1024;
    }

    void add_both() {
        a = &add();
        b = &add();
        net().ways(a->index(), b->index()).resize(kWays);
        net().ways(b->index(), a->index()).resize(kWays);
    }
    Stream& add_connected() {
        add_both();
        return establish(*a, *b);
    }
    sim::Way& there(std::size_t way) { return net().ways(a->index(), b->index())[way]; }
    sim::Way& back(std::size_t way) { return net().ways(b->index(), a->index())[way]; }
    static std::uint64_t handles(Node* node) { return (*node)->stats().address_handles; }

    /// Sends one large message, and returns the share of its segments that took each way.
    std::array<double, kWays> transfer(Stream& on) {
        const auto source = buffer(kLarge);
        const auto target = buffer(kLarge);
        fill_pattern(source, 1);
        b->on_offer = [&](Message&, Offer& offer) {
            EXPECT_EQ(offer.accept(target, done()), Status::kInProgress);
        };
        watch();
        Done& finished = done();
        EXPECT_EQ(on->am_large(kTextId, {}, {source}, &finished), Status::kInProgress);
        EXPECT_EQ(wait(finished, kSoon), Status::kOk);
        EXPECT_TRUE(has_pattern(target, 1));
        b->on_offer = {};
        const std::vector<Packet> segments = sent(*a, Type::kSegment);
        std::array<double, kWays> shares{};
        for (const Packet& each : segments)
            shares[each.flow_label % kWays] += 1.0 / static_cast<double>(segments.size());
        return shares;
    }
    [[nodiscard]] bool has_sprayed() const {
        return std::ranges::any_of(seen, [](const Packet& each) {
            return each.is(Type::kSegment) && (each.header().handler & wire::kSprayedBit) != 0;
        });
    }

    Node* a = nullptr;
    Node* b = nullptr;
};

struct DeadWays {
    const char* name;
    bool there;
    bool back;
    bool needs_proof;
};

class DeadHome : public SeveralPaths, public testing::WithParamInterface<DeadWays> {
  protected:
    DeadHome() { options.device.paths_need_proof = GetParam().needs_proof; }
    void cut() {
        there(0).loss = GetParam().there ? 1 : 0;
        back(0).loss = GetParam().back ? 1 : 0;
    }
};

INSTANTIATE_TEST_SUITE_P(, DeadHome,
                         testing::Values(DeadWays{"There", true, false, false},
                                         DeadWays{"Back", false, true, false},
                                         DeadWays{"Both", true, true, false},
                                         DeadWays{"BothWithoutProof", true, true, true}),
                         [](const auto& each) { return each.param.name; });

TEST_P(DeadHome, SmallMessagesMoveAndThenStay) {
    Stream& ab = add_connected();
    cut();
    ab.send(20);
    ASSERT_TRUE(deliver(ab, kSoon));
    run_for(kSecond);  // the flows are recycled
    const std::uint64_t lost = net().counters().lost;
    ab.send(20);
    EXPECT_TRUE(deliver(ab, kMillisecond));
    EXPECT_EQ(net().counters().lost, lost);
}

TEST_P(DeadHome, AHandshakeEnds) {
    add_both();
    cut();
    Stream& ab = connect(*a, *b);
    ab.send(1);
    EXPECT_TRUE(deliver(ab, kSoon));
    EXPECT_EQ(b->accepted.size(), 1U);
}

TEST_P(DeadHome, CrossingHandshakesEnd) {
    add_both();
    cut();
    const std::array streams{&connect(*a, *b), &connect(*b, *a)};
    for (Stream* each : streams) each->send(1);
    for (Stream* each : streams) EXPECT_TRUE(deliver(*each, kSoon));
}

TEST_P(DeadHome, ACloseIsHeardAndConfirmed) {
    Stream& ab = add_connected();
    cut();
    EXPECT_EQ(ab->close(CloseMode::kGraceful, nullptr), Status::kOk);
    EXPECT_EQ(wait_for_failure(*b, kSoon), Status::kClosedByPeer);
    EXPECT_TRUE(wait([&] { return (*a)->stats().endpoints == 0; }, kSoon));
    EXPECT_TRUE(wait([&] { return handles(a) + handles(b) == 0; }));
}

TEST_P(DeadHome, ARestartIsToldByAReset) {
    Stream& ab = add_connected();
    b->restart();
    cut();
    ab.send(1);
    EXPECT_EQ(wait_for_failure(*a, kSoon), Status::kPeerRestarted);
    EXPECT_TRUE(wait([&] { return handles(b) == 0; }));
}

TEST_P(DeadHome, ARefusalIsHeardFromAShortSendQueue) {
    config.max_endpoints = 1;
    config.tx_queue_depth = 4;
    options.device.completion_delay = 400 * kMicrosecond;
    add_both();
    Stream& elsewhere = establish(*b, add());
    cut();
    elsewhere.send(100'000);
    connect(*a, *b);
    EXPECT_EQ(wait_for_failure(*a, kSecond), Status::kLimitReached);
}

TEST_P(DeadHome, KeepalivesFindAnotherPath) {
    config.peer_timeout = 40ms;
    Stream& ab = add_connected();
    cut();
    run_for(400 * kMillisecond);
    EXPECT_TRUE(a->failures.empty() && b->failures.empty());
    ab.send(1);
    EXPECT_TRUE(deliver(ab, kMillisecond));
}

TEST_P(DeadHome, ALargeMessageGoesOn) {
    Stream& ab = add_connected();
    net().after(50 * kMicrosecond, [this] { cut(); });
    transfer(ab);
}

TEST_F(SeveralPaths, ACloseIsConfirmedAtOnceByThePathThatWorks) {
    Stream& ab = add_connected();
    back(0).loss = 1;
    ab.send(1);
    ASSERT_TRUE(deliver(ab, kSoon));
    EXPECT_EQ(ab->close(CloseMode::kGraceful, nullptr), Status::kOk);
    EXPECT_TRUE(wait([&] { return (*a)->stats().endpoints == 0; }, kMillisecond));
}

TEST_F(SeveralPaths, ASenderWithOnePathStillHasItsAnswersMoved) {
    b = &add();
    options.device.paths = 1;
    a = &add();
    Stream& ab = establish(*a, *b);
    net().ways(b->index(), a->index()) = {{.loss = 1}, {}};
    ab.send(1);
    EXPECT_TRUE(deliver(ab, kSoon));
}

TEST_F(SeveralPaths, AConnectionFindsTheWayBesideOneThatSearchesInVain) {
    options.device.paths = 3;
    options.device.paths_need_proof = true;
    options.device.path_delay = 0;
    add_both();
    there(0).loss = there(2).loss = 1;
    watch([this](const Packet& each) {
        const auto sender = [](const Packet& one) {
            return one.control()->hello.sender_connection;
        };
        const bool is_of_first =
            each.is(Type::kConnectRequest) && sender(each) == sender(seen.front());
        return is_of_first ? Fate::kDrop : Fate::kDeliver;
    });
    connect(*a, *b).send(1);
    run_for(100 * kMicrosecond);
    Stream& second = connect(*a, *b);
    second.send(1);
    EXPECT_TRUE(deliver(second));
}

TEST_F(SeveralPaths, AnswersDoNotKeepReturningToAPathThatOnceCarriedBulk) {
    options.device.path_delay = 0;
    Stream& ab = add_connected();
    transfer(ab);
    auto& ways = net().ways(a->index(), b->index());
    ways.assign(options.device.paths, {.loss = 1});
    ways[(sent(*a, Type::kSegment).back().flow_label + 5) % ways.size()] = {};
    Stream& ba = reverse(ab);
    ba.send(1);
    EXPECT_TRUE(deliver(ba));
}

TEST_F(SeveralPaths, AResendTakesThePathByWhichAProbeWasAnswered) {
    options.device.path_delay = 0;
    Stream& ab = add_connected();
    transfer(ab);
    for (std::size_t good = 0; good < kWays; ++good) {
        for (std::size_t way = 0; way < kWays; ++way) there(way).loss = way == good ? 0 : 1;
        const std::uint64_t resends = (*a)->stats().resends;
        ab.send(2);
        ASSERT_TRUE(deliver(ab));
        EXPECT_LE((*a)->stats().resends - resends, 3U) << good;  // one may be a probe
    }
}

TEST_F(SeveralPaths, ALongPathIsNotLeftForOneLoss) {
    options.link.delay = 25 * kMillisecond;
    Stream& ab = add_connected();
    ab.send(1);
    ASSERT_TRUE(deliver(ab));
    const std::uint64_t before = handles(a) + handles(b);
    watch(Fate::kDrop, *a, Type::kMessage);
    ab.send(1);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(handles(a) + handles(b), before);
    EXPECT_TRUE(std::ranges::all_of(seen, [&](const Packet& each) {
        return each.from != a->index() || each.flow_label == seen.front().flow_label;
    }));
}

TEST_F(SeveralPaths, ANewPathGetsARoundTripToAnswer) {
    options.device.paths = 2;
    options.device.paths_need_proof = true;
    options.link.delay = 250 * kMicrosecond;
    config.peer_timeout = 20ms;  // questions come faster than answers
    Stream& ab = add_connected();
    there(0).loss = 1;
    ab.send(1);
    EXPECT_TRUE(deliver(ab));
}

TEST_F(SeveralPaths, SmallMessagesMakeNoFurtherHandleForLossOrAShortPause) {
    Stream& ab = add_connected();
    net().faults().loss = 0.05;
    ab.send(500);
    EXPECT_TRUE(deliver(ab));
    b->pause();
    ab.send(1);
    run_for(20 * kMillisecond);
    b->resume();
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(handles(a), 1U);
    EXPECT_EQ(handles(b), 1U);
}

TEST_F(SeveralPaths, ADeviceWithOnePathNeitherSpraysNorMoves) {
    options.device.paths = 1;
    config.peer_timeout = 1s;
    Stream& ab = add_connected();
    transfer(ab);
    EXPECT_FALSE(has_sprayed());
    there(0).loss = 1;
    ab.send(1);
    EXPECT_EQ(wait_for_failure(*a), Status::kTimedOut);
    EXPECT_EQ(handles(a), 1U);
}

TEST_F(SeveralPaths, BulkTakesEveryWay) {
    options.device.path_delay = 0;
    Stream& ab = add_connected();
    for (const double share : transfer(ab)) EXPECT_GT(share, 0.1);
    EXPECT_TRUE(has_sprayed());
    EXPECT_EQ(handles(b), 1U);
}

TEST_F(SeveralPaths, BulkIsNotResentForTheirDifferences) {
    options.device.path_delay = 0;
    Stream& ab = add_connected();
    for (std::uint32_t way = 0; way < kWays; ++way) there(way).delay = way * kMicrosecond;
    transfer(ab);
    transfer(ab);
    EXPECT_GT((*b)->stats().out_of_order, 100U);
    EXPECT_EQ((*a)->stats().resends, 0U);
}

TEST_F(SeveralPaths, BulkMakesDoWithTheHandlesThatThereAre) {
    options.device.most_routes = 2;
    Stream& ab = add_connected();
    there(1).loss = 1;
    transfer(ab);
    EXPECT_EQ(handles(a), 2U);
}

TEST_F(SeveralPaths, BulkLeavesADeadOrLossyWayAndReturnsToIt) {
    options.device.path_delay = 0;
    options.device.paths = kWays;
    for (const double loss : {1.0, 0.2}) {
        Stream& ab = add_connected();
        there(2).loss = loss;
        EXPECT_GT(transfer(ab)[2], 0) << loss;
        EXPECT_LT(transfer(ab)[2], 0.03) << loss;
        there(2).loss = 0;
        run_for(100 * kMillisecond);
        EXPECT_GT(transfer(ab)[2], 0.05) << loss;
    }
}

TEST_F(SeveralPaths, BulkLeavesASlowWay) {
    options.device.path_delay = 0;
    options.device.paths = kWays;
    Stream& ab = add_connected();
    there(2).delay = 8 * kMicrosecond;
    EXPECT_GT(transfer(ab)[2], 0);
    EXPECT_LT(transfer(ab)[2], 0.1);
}

TEST_F(SeveralPaths, BulkIsNoSlowerWhereAllPathsAreOneCable) {
    const auto duration_with = [this](std::uint32_t paths) {
        options.device.paths = paths;
        Stream& ab = add_connected();
        const Nanos start = now();
        transfer(ab);
        EXPECT_EQ((*a)->stats().resends, 0U);
        return now() - start;
    };
    const Nanos alone = duration_with(1);
    EXPECT_LE(duration_with(16), alone + alone / 50);
    EXPECT_TRUE(has_sprayed());
}

TEST_F(SeveralPaths, AnEndpointThatHasSprayedIsSmallAgainOnceIdle) {
    constexpr std::size_t kMany = 500;
    options.validates = false;
    add_both();
    const auto source = buffer(4096);
    const auto target = buffer(source.size());
    b->on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(target, done()), Status::kInProgress);
    };
    const auto bytes_with_more = [&] {
        for (Stream* each : establish_many(*a, *b, kMany)) {
            watch();
            Done& finished = done();
            EXPECT_EQ((*each)->am_large(kTextId, {}, {source}, &finished), Status::kInProgress);
            EXPECT_TRUE(wait(finished) == Status::kOk && has_sprayed());
        }
        run_for(2 * kSecond);
        EXPECT_EQ((*a)->stats().active_endpoints, 0U);
        return (*a)->stats().endpoint_bytes;
    };
    const std::uint64_t base = bytes_with_more();  // with a full cache of flows
    EXPECT_LE(bytes_with_more() - base, 256 * kMany);
}

TEST_F(SeveralPaths, BulkWaitsForProofOfASecondPath) {
    options.device.paths_need_proof = true;
    Stream& ab = add_connected();
    auto& ways = net().ways(a->index(), b->index());
    ways.assign(kMaxPaths, {.loss = 1});
    ways.front() = {};
    for (int round = 0; round < 2; ++round) {
        transfer(ab);
        EXPECT_FALSE(has_sprayed());
    }
    EXPECT_EQ((*a)->stats().resends, 0U);
    ways.clear();
    for (int round = 0; round < 8 && !has_sprayed(); ++round) {
        run_for(100 * kMillisecond);
        transfer(ab);
    }
    EXPECT_TRUE(has_sprayed());
}

TEST_F(SeveralPaths, AProofIsNotLostAmongTheSegmentsOfOnePoll) {
    options.device.paths_need_proof = true;
    options.device.path_delay = 0;
    options.device.poll_batch = 256;
    options.poll_interval = 50 * kMicrosecond;
    transfer(add_connected());
    EXPECT_TRUE(has_sprayed());
}

TEST_F(SeveralPaths, ASideThatOnlyAnswersStopsReturningToItsFirstPath) {
    options.device.paths_need_proof = true;
    options.device.path_delay = 0;
    Stream& ab = add_connected();
    const auto lose_answers_for = [&](Nanos duration) {
        for (std::size_t way = 0; way < kWays; ++way) back(way).loss = 1;
        ab.send(1);
        run_for(duration);
        for (std::size_t way = 1; way < kWays; ++way) back(way).loss = 0;
        ASSERT_TRUE(deliver(ab, kSoon));
        run_for(kSecond);
    };
    for (int i = 0; i < 4; ++i) lose_answers_for(0);
    watch();
    lose_answers_for(10 * kSecond);
    const std::vector<Packet> acks = sent(*b, Type::kAck);
    EXPECT_GT(acks.size(), 40U);
    EXPECT_LE(std::ranges::count(acks, 0U, &Packet::flow_label), 2);  // once in each rotation
}

TEST_F(SeveralPaths, NoHandleIsDestroyedUnderASprayedPost) {
    Stream& ab = add_connected();
    transfer(ab);
    a->device().options().completion_delay = 300 * kMicrosecond;
    b->on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(buffer(kLarge), done()), Status::kInProgress);
    };
    watch();
    ASSERT_EQ(ab->am_large(kTextId, {}, {buffer(kLarge)}, nullptr), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return has_sprayed(); }));
    EXPECT_FALSE(is_error(ab->close(CloseMode::kCancel, nullptr)));
    EXPECT_TRUE(wait([&] { return a->device().routes() == 0; }));
}

}  // namespace
}  // namespace uct_ud::test
