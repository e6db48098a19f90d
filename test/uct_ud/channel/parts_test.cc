// Messages of several packets under loss, at the limits of memory, and when cut short.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class TwoNodesWithParts : public WireTest {
  protected:
    static constexpr std::uint32_t kMtu = 1024;
    static constexpr std::size_t kPart = 1000;

    TwoNodesWithParts() { config.mtu = kMtu; }

    Stream& open(bool in_parts) {
        a = &add();
        b = &add();
        b->take_parts(in_parts);
        Stream& made = establish(*a, *b);
        b->on_message = [this](Message&) { ++calls; };
        return made;
    }

    /// Sends a message of five parts. Two arrive, and the network holds the others back.
    void stop_in_mid_message(Stream& ab) {
        watch([count = 0](const Packet& packet) mutable {
            return packet.is(Type::kPart) && ++count > 2 ? Fate::kHold : Fate::kDeliver;
        });
        ASSERT_EQ(ab.try_send(5 * kPart), Status::kOk);
        run_for(100 * kMicrosecond);
    }

    void let_the_rest_come() {
        watch();
        net().release_held();
    }

    Node* a = nullptr;
    Node* b = nullptr;
    unsigned calls = 0;
};

/// The parameter says whether the receiver has a part handler.
class Parts : public TwoNodesWithParts, public testing::WithParamInterface<bool> {
  protected:
    Stream& open() { return TwoNodesWithParts::open(GetParam()); }

    /// After stop_in_mid_message().
    void expect_cut_short(Stream& ab) {
        EXPECT_TRUE(buffers_return(*b));
        run_for(kMillisecond);
        EXPECT_EQ(ab.received(), 1U);
        EXPECT_EQ(calls, GetParam() ? 2U : 0U);
    }
};

INSTANTIATE_TEST_SUITE_P(, Parts, testing::Bool(),
                         [](const auto& row) { return row.param ? "one_by_one" : "joined"; });

TEST_P(Parts, SurviveLossDuplicationAndReorderingAcrossTheWrapOfThePsn) {
    options.first_psn = 0U - 40;
    Stream& ab = open();
    Stream& ba = reverse(ab);
    net().faults() = {.loss = 0.1, .duplicate = 0.1, .reorder = 0.3};
    ab.send(8, kMaxEager);
    ba.send(200, 3 * kPart);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(deliver(ba));
    EXPECT_GT(ab->stats().resends, 50U);
}

TEST_P(Parts, OfSeveralPeersDoNotMix) {
    Stream& ab = open();
    Stream& cb = establish(add(), *b);
    stop_in_mid_message(ab);
    watch([&](const Packet& packet) {
        return packet.from == a->index() ? Fate::kDrop : Fate::kDeliver;
    });
    cb.send(3, 7 * kPart);
    ASSERT_TRUE(deliver(cb));
    EXPECT_EQ(ab.received(), 1U);
    let_the_rest_come();
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Parts, GoInFragmentsWhenThePathNarrowsAndAreThenCutToFit) {
    Stream& ab = open();
    net().faults().path_mtu = 300;
    watch();
    ab.send(1, 20 * kPart);
    ASSERT_TRUE(deliver(ab));
    EXPECT_FALSE(sent(*a, Type::kFragment).empty());
    watch();
    ab.send(1, kMaxEager);
    ASSERT_TRUE(deliver(ab));
    EXPECT_TRUE(sent(*a, Type::kFragment).empty());
    EXPECT_EQ(sent(*a, Type::kPart).at(0).bytes.size(), 296U);
}

TEST_P(Parts, NoneIsSentBeyondTheSpanOfTheOldestMissingOne) {
    config.mtu = 256;
    config.rx_spare_buffers = 8192;
    Stream& ab = open();
    ab.send(4, kMaxEager);  // opens the congestion window
    ASSERT_TRUE(deliver(ab));
    const Psn first{ab->mark()};
    watch([first](const Packet& packet) {
        return packet.is_sequenced() && packet.header().psn == first ? Fate::kDrop : Fate::kDeliver;
    });
    ab.send(3, kMaxEager);
    run_for(20 * kMillisecond);
    EXPECT_GT(Psn{ab->mark()}.ahead_of(first), wire::kMaxSpan);
    std::uint32_t furthest = 0;
    for (const Packet& part : sent(*a, Type::kPart)) {
        furthest = std::max(furthest, part.header().psn.ahead_of(first));
    }
    EXPECT_EQ(furthest, wire::kMaxSpan - 1);
    watch();
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Parts, ASenderPassesItsLimitByAtMostOneMessage) {
    config.tx_buffers = 16;
    config.tx_overflow = 0;
    Stream& ab = open();
    Stream& ac = establish(*a, add());
    ab.send(4, kMaxEager);  // opens the congestion window
    ASSERT_TRUE(deliver(ab));
    b->pause();
    ab.send(50, 40 * kPart);
    ac.send(5, 40 * kPart);
    ASSERT_TRUE(deliver(ac));
    run_for(100 * kMillisecond);
    EXPECT_EQ(ab.backlog(), 49U);
    EXPECT_LE((*a)->stats().tx_overflow_bytes, 40 * kMtu * 5 / 4);
    b->resume();
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(*a));
}

TEST_P(Parts, TheBackgroundThreadHoldsAsManyAsItMayAndAcknowledgesNone) {
    config.rx_spare_buffers = 32;
    Stream& ab = open();
    b->host().set_polling(sim::Polling::kBackground);
    ASSERT_EQ(ab.try_send(kMaxEager), Status::kOk);
    run_for(3 * config.peer_timeout.count());
    EXPECT_EQ(calls, 0U);
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, 16U);
    EXPECT_EQ(ab->stats().unacknowledged, kMaxEager / kPart + 1);
    b->resume();
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Parts, TheBackgroundThreadReceivesMoreUnderALongHandler) {
    Stream& ab = open();
    b->on_message = [&](Message& message) {
        const std::string before = text_of(message.data());
        if (++calls <= 3) b->host().compute(kMillisecond);
        EXPECT_TRUE(text_of(message.data()) == before);
    };
    ab.send(20, 4 * kPart);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(calls, GetParam() ? 80U : 20U);
}

TEST_P(Parts, ASenderThatCancelsCutsItsMessageShort) {
    Stream& ab = open();
    stop_in_mid_message(ab);
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, GetParam() ? 0U : 1U);
    EXPECT_EQ(ab->cancel(), Status::kInProgress);
    EXPECT_EQ(wait_for_failure(*b), Status::kClosedByPeer);
    let_the_rest_come();
    expect_cut_short(ab);
}

TEST_P(Parts, ASenderThatDiesInMidMessageIsNoticedWithoutKeepalive) {
    config.keepalive = 0s;
    Stream& ab = open();
    stop_in_mid_message(ab);
    a->kill();
    EXPECT_EQ(wait_for_failure(*b, 2 * config.peer_timeout.count()), Status::kTimedOut);
    expect_cut_short(ab);
}

TEST_P(Parts, ASenderThatDiesAfterUnstampedPartsIsNoticedWithoutKeepalive) {
    config.keepalive = 0s;
    Stream& ab = open();
    ab.send(4, kMaxEager);  // opens the congestion window
    ASSERT_TRUE(deliver(ab));
    run_for(5 * kMillisecond);
    watch(
        [count = 0](const Packet&) mutable { return ++count > 2 ? Fate::kDrop : Fate::kDeliver; });
    ASSERT_EQ(ab.try_send(5 * kPart), Status::kOk);
    run_for(100 * kMicrosecond);
    a->kill();
    EXPECT_EQ(wait_for_failure(*b, 2 * config.peer_timeout.count()), Status::kTimedOut);
}

TEST_P(Parts, AReceiverThatClosesGetsNoMore) {
    for (const CloseMode mode : {CloseMode::kGraceful, CloseMode::kCancel}) {
        calls = 0;
        Stream& ab = open();
        stop_in_mid_message(ab);
        EXPECT_EQ(ab.peer()->close(mode), Status::kOk);
        EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, 0U);
        let_the_rest_come();
        EXPECT_EQ(flush(ab.endpoint()), Status::kClosedByPeer);
        expect_cut_short(ab);
    }
}

TEST_P(Parts, AHandlerThatClosesKeepsItsBytesAndGetsNoMore) {
    Stream& ab = open();
    b->on_message = [&](Message& message) {
        ++calls;
        const std::string before = text_of(message.data());
        EXPECT_EQ(message.endpoint().close(), Status::kOk);
        EXPECT_TRUE(text_of(message.data()) == before);
    };
    ab.send(2, 3 * kPart);
    EXPECT_EQ(flush(ab.endpoint()), Status::kClosedByPeer);
    EXPECT_EQ(calls, 1U);
    EXPECT_TRUE(buffers_return(*b));
}

TEST_P(Parts, ADrainDoesNotWaitForTheRestAndItsSenderKnows) {
    Stream& ab = open();
    stop_in_mid_message(ab);
    Done& drained = done();
    ASSERT_EQ((*b)->drain(&drained), Status::kInProgress);
    ASSERT_EQ(wait(drained, kMillisecond), Status::kOk);
    let_the_rest_come();
    expect_cut_short(ab);
    EXPECT_EQ(b->close(), Status::kOk);
    EXPECT_EQ(wait_for_failure(*a), Status::kDrained);
    EXPECT_FALSE(ab->has_delivered(ab->mark()));
}

TEST_P(Parts, AHandlerThatIsClearedInMidMessageFailsBothSides) {
    Stream& ab = open();
    stop_in_mid_message(ab);
    (*b)->set_part_handler(kStreamId, nullptr, nullptr);
    let_the_rest_come();
    EXPECT_EQ(flush(ab.endpoint()), Status::kNoHandler);
    EXPECT_EQ(wait_for_failure(*b), Status::kNoHandler);
    expect_cut_short(ab);
}

using JoinedMessages = TwoNodesWithParts;

TEST_F(JoinedMessages, OneThatIsHalfJoinedGoesWholeToANewPartHandler) {
    Stream& ab = open(false);
    stop_in_mid_message(ab);
    b->take_parts();
    let_the_rest_come();
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(calls, 1U);
}

TEST_F(JoinedMessages, OneWhoseBeginningWentToAPartHandlerFailsItsEndpoint) {
    Stream& ab = open(true);
    stop_in_mid_message(ab);
    b->take_parts(false);
    let_the_rest_come();
    EXPECT_EQ(flush(ab.endpoint()), Status::kNoHandler);
    EXPECT_EQ(calls, 2U);
}

TEST_F(JoinedMessages, KeptOnesCountAsTheirPacketsAndHoldThePeerBack) {
    config.rx_spare_buffers = 100;
    Stream& ab = open(false);
    Stream& cb = establish(add(), *b);
    std::vector<Descriptor*> kept;
    b->on_message = [&](Message& message) {
        if (&message.endpoint() == ab.peer()) kept.push_back(message.keep().descriptor);
    };
    ab.send(10, 20 * kMtu);
    run_for(3 * config.peer_timeout.count());
    // It may hold as much as remains free, and the third message begins below that.
    EXPECT_EQ(kept.size(), 3U);
    EXPECT_EQ(ab.peer()->stats().kept_buffers, 60U);
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, 60U);
    cb.send(2, kMaxEager);
    EXPECT_TRUE(deliver(cb));
    b->on_message = nullptr;
    for (Descriptor* descriptor : kept) descriptor->release();
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(*b));
}

TEST_F(JoinedMessages, OneLargerThanAllSpareBuffersIsKeptBeyondItsEndpoint) {
    config.rx_spare_buffers = 2;
    Stream& ab = open(false);
    KeptMessage kept;
    b->on_message = [&](Message& message) { kept = message.keep(); };
    ab.send(1, kMaxEager);
    ASSERT_TRUE(deliver(ab));
    ASSERT_EQ(ab.peer()->close(), Status::kOk);
    ASSERT_TRUE(wait([&] { return (*b)->stats().endpoints == 0; }));
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, kMaxEager / kMtu);
    EXPECT_TRUE(read_payload(kept.data));
    kept.descriptor->release();
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, 0U);
}

}  // namespace
}  // namespace uct_ud::test
