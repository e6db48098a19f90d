// Telling a dead peer from a slow one, and ending cleanly either way.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

constexpr Nanos kTimeout = 2 * kSecond;
constexpr Nanos kTick = kTimeout / 10;

class Failure : public WireTest {
  protected:
    Failure() { config.peer_timeout = std::chrono::nanoseconds{kTimeout}; }

    // Leaves `node` polling often, with packets in its queue that take it three timeouts to read.
    void fall_behind(Node& node, Node& sender) {
        node.device().options().poll_batch = 1;
        node.host().options().poll_interval = kTimeout / 100;
        send_junk(sender, node, 600);
    }

    void expect_a_silent_peer_to_fail_alone(bool with_handler) {
        Node& a = add();
        Node& b = add();
        if (!with_handler) a->set_error_handler(nullptr, nullptr);
        Stream& ab = establish(a, b);
        Stream& ac = establish(a, add());
        b.kill();

        const Memory source = memory(a, 200);
        const std::array completions{&done(), &done(), &done()};
        ASSERT_EQ(ab.try_send_from(source.bytes, source.region, completions[0]),
                  Status::kInProgress);
        ASSERT_EQ(ab->flush(completions[1]), Status::kInProgress);
        ASSERT_EQ(ab->check(completions[2]), Status::kInProgress);
        ab.fill_window();
        Request& queued = request(ab);
        ASSERT_EQ(ab->add_pending(queued), Status::kOk);
        ac.send(1000);

        run_for(kTimeout - kTick);
        EXPECT_EQ(ab->status(), Status::kOk);
        EXPECT_TRUE(ac.is_delivered());
        run_for(2 * kTick);
        for (const Done* each : completions) EXPECT_EQ(wait(*each, 0), Status::kTimedOut);
        EXPECT_EQ(queued.outcome, Status::kTimedOut);
        EXPECT_EQ(ab.try_send(), Status::kTimedOut);
        EXPECT_TRUE(contains(ab->error().message(), b.address().to_string()))
            << ab->error().message();

        ac.send(100);
        EXPECT_TRUE(deliver(ac));
        run_for(2 * kTimeout);
        EXPECT_EQ(a.failures.size(), with_handler ? 1U : 0U);
        EXPECT_TRUE(buffers_return(a));
    }
};

TEST_F(Failure, ASilentPeerFailsEachOperationOnceAndNoOtherEndpoint) {
    expect_a_silent_peer_to_fail_alone(true);
}

TEST_F(Failure, ASilentPeerFailsAloneWithoutAnErrorHandler) {
    expect_a_silent_peer_to_fail_alone(false);
}

TEST_F(Failure, ATimeoutSaysWhetherThePeerEverAnswered) {
    Node& a = add();
    Node& b = add();
    Stream& answered = establish(a, b);
    b.kill();
    answered.send(1);
    Stream& unanswered = connect(a, b);
    run_for(kTimeout + kTick);
    ASSERT_EQ(a.failures.size(), 2U);
    EXPECT_FALSE(contains(answered->error().message(), "never")) << answered->error().message();
    EXPECT_TRUE(contains(unanswered->error().message(), "never")) << unanswered->error().message();
}

TEST_F(Failure, APathThatPassesOnlyControlPacketsEndsInAnError) {
    Node& a = add();
    Stream& ab = establish(a, add());
    watch(
        [](const Packet& packet) { return packet.is_sequenced() ? Fate::kDrop : Fate::kDeliver; });
    net().keep_trace(0);
    ab.send(1, Stream::kFull);
    EXPECT_EQ(flush(ab.endpoint(), 2 * kTimeout), Status::kTimedOut);
}

TEST_F(Failure, AConnectThatTimesOutRetiresTheAddressHandle) {
    Node& a = add();
    Node& b = add();
    establish(a, b);
    b.pause();
    connect(a, b);
    ASSERT_EQ(wait_for_failure(a), Status::kTimedOut);
    b.resume();
    establish(a, b);
    EXPECT_EQ(a->stats().address_handles, 2U);
}

TEST_F(Failure, AClosedEndpointIsReportedInARoundTrip) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_EQ(ab.peer()->close(), Status::kOk);
    ab.send(3);
    EXPECT_EQ(flush(ab.endpoint(), 20 * kMicrosecond), Status::kClosedByPeer);
}

TEST_F(Failure, ALostNoticeOfCloseIsRepeated) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    watch(Fate::kDrop, b, Type::kClose, 3);
    ASSERT_EQ(ab.peer()->close(), Status::kOk);
    EXPECT_EQ(wait_for_failure(a, kTimeout), Status::kClosedByPeer);
}

TEST_F(Failure, DiscardedDataNeverFlushesEvenIfEveryNoticeIsLost) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    watch([](const Packet& packet) {
        return packet.is(Type::kClose) || packet.is(Type::kReset) ? Fate::kDrop : Fate::kDeliver;
    });
    ASSERT_EQ(ab.peer()->close(), Status::kOk);
    ab.send(3);
    EXPECT_EQ(flush(ab.endpoint(), kTimeout + kTick), Status::kTimedOut);
    EXPECT_EQ(ab.received(), 1U);
    EXPECT_GT(b->stats().dropped_closed, 0U);
    EXPECT_TRUE(wait([&] { return b->stats().endpoints == 0; }, kTimeout));
}

TEST_F(Failure, ALostLastAckIsSentAgain) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    watch(Fate::kDrop, b, Type::kAck, 3);
    ab.send(1);
    EXPECT_TRUE(deliver(ab, 10 * kMillisecond));
}

TEST_F(Failure, TheFinalFlushSucceedsThoughTheReceiverClosesAndLeaves) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    unsigned notices = 0;
    watch([&](const Packet& packet) {
        const bool lost = packet.is(Type::kAck) || (packet.is(Type::kClose) && ++notices == 1);
        return lost ? Fate::kDrop : Fate::kDeliver;
    });
    ab.fill_window();
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return ab.is_delivered(); }));

    const Nanos start = now();
    EXPECT_EQ(b.close(), Status::kOk);
    EXPECT_LT(now() - start, 100 * kMillisecond) << "close lingered though its peer had answered";
    EXPECT_EQ(wait(flushed, kTick), Status::kOk);
}

TEST_F(Failure, TheFinalFlushFailsIfTheReceiverVanishes) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().block(b.host(), a.host());
    ab.send(1);
    ASSERT_TRUE(wait([&] { return ab.is_delivered(); }));
    b.kill();
    EXPECT_EQ(flush(ab.endpoint(), kTimeout + kTick), Status::kTimedOut);
}

TEST_F(Failure, AGracefulCloseTowardsADeadPeerEnds) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    ab.send(3);
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed, kTimeout + kTick), Status::kTimedOut);
    EXPECT_TRUE(wait([&] { return a->stats().endpoints == 0; }, kTimeout + kTick));
    EXPECT_TRUE(a.failures.empty());
}

TEST_F(Failure, ClosingTheInterfaceLingersNoLongerThanConfigured) {
    config.linger = 300ms;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    ab.send(1);
    const Nanos start = now();
    EXPECT_TRUE(is_error(a.close()));
    EXPECT_NEAR(static_cast<double>(now() - start), 300e6, 10e6);
}

TEST_F(Failure, AnOutageOfMostOfTheTimeoutIsSurvived) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    for (int outage = 0; outage < 3; ++outage) {
        net().partition(a.host(), b.host());
        ab.send(1000);
        run_for(kTimeout * 3 / 4);
        net().heal();
        ASSERT_TRUE(deliver(ab));
    }
}

TEST_F(Failure, APauseOfOurOwnIsNotThePeersDeath) {
    config.keepalive = 0s;  // or the peer would find us silent
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().partition(a.host(), b.host());
    ab.send(3);
    Stream& unfinished = connect(a, b);
    run_for(kMillisecond);
    a.pause();
    net().heal();
    run_for(10 * kTimeout);
    a.resume();
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(deliver(unfinished));
}

TEST_F(Failure, ASendAfterALongSilenceGetsTheWholeTimeout) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    a.pause();
    b.pause();
    run_for(10 * kTimeout);
    ab.send(1);
    a.resume();
    run_for(kTimeout - kTick);
    b.resume();
    EXPECT_TRUE(deliver(ab));
}

TEST_F(Failure, APeerThatSeldomPollsIsSlowNotDead) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.host().options().poll_interval = kTimeout / 4;
    ab.send(1000);
    EXPECT_TRUE(deliver(ab, 100 * kTimeout));
    EXPECT_GT(now(), 2 * kTimeout);
    EXPECT_EQ(a->stats().resends, 0U);
}

TEST_F(Failure, ADeadPeerIsFoundByOneThatSeldomPolls) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    a.host().options().poll_interval = kTimeout / 2;
    ab.send(1);
    EXPECT_EQ(wait_for_failure(a, 50 * kTimeout), Status::kTimedOut);
}

TEST_F(Failure, AnAnswerBehindOurOwnBacklogIsNotSilence) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    fall_behind(a, b);
    ab.send(1);
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    EXPECT_EQ(wait(flushed, 10 * kTimeout), Status::kOk);
    EXPECT_GT(now(), 2 * kTimeout);
}

TEST_F(Failure, ADeadPeerIsFoundByOneThatSeldomPollsAndNeverCatchesUp) {
    config.rx_queue_depth = 16;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    fall_behind(a, b);
    a.host().options().poll_interval = kTimeout / 2;
    a.host().set_loop([&] { send_junk(b, a, 1); });
    ab.send(1);
    EXPECT_EQ(wait_for_failure(a, 50 * kTimeout), Status::kTimedOut);
    EXPECT_GT(a.device().waiting_packets(), 0U);
}

TEST_F(Failure, BackgroundProgressAnswersForABusyApplication) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.host().set_polling(sim::Polling::kBackground);
    ab.send(2000);
    run_for(5 * kTimeout);
    EXPECT_EQ(ab.received(), 1U);
    b.resume();
    EXPECT_TRUE(deliver(ab));
}

TEST_F(Failure, AnIdleEndpointWithoutKeepaliveSendsNothing) {
    config.keepalive = 0s;
    config.idle_timeout = 1000s;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.kill();
    watch();
    run_for(100 * kTimeout);
    EXPECT_TRUE(seen.empty());
    EXPECT_EQ(ab->status(), Status::kOk);
}

TEST_F(Failure, AnEndpointWithoutKeepaliveChecksItsPeerOnlyWhileItExpectsSomething) {
    config.keepalive = 0s;
    config.idle_timeout = 0s;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab->set_expecting(true);
    run_for(5 * kTimeout);
    ab->set_expecting(false);
    run_for(kTick);
    b.kill();
    run_for(10 * kTimeout);
    EXPECT_EQ(ab->status(), Status::kOk);
    ab->set_expecting(true);
    EXPECT_EQ(wait_for_failure(a, 2 * kTimeout), Status::kTimedOut);
}

TEST_F(Failure, SilenceIsALapseOnEitherSideAndACloseIsNot) {
    config.keepalive = 0s;
    config.idle_timeout = 1s;
    Node& a = add();
    Node& b = add();
    Stream& forgotten = establish(a, b);
    a.pause();
    EXPECT_EQ(wait_for_failure(b, 2 * kSecond + kTimeout), Status::kTimedOut);
    a.resume();
    EXPECT_FALSE(forgotten->lapsed());
    forgotten.send(1);
    EXPECT_EQ(wait_for_failure(a, kTimeout), Status::kClosedByPeer);
    EXPECT_TRUE(forgotten->lapsed());

    Node& leaving = add();
    Node& dying = add();
    Stream& closed = establish(a, leaving);
    Stream& silent = establish(a, dying);
    EXPECT_EQ(leaving.close(), Status::kOk);
    dying.kill();
    silent.send(1);
    run_for(2 * kTimeout);
    EXPECT_EQ(closed->status(), Status::kClosedByPeer);
    EXPECT_FALSE(closed->lapsed());
    EXPECT_TRUE(silent->lapsed());
}

TEST_F(Failure, KeepaliveSparesALivePeerAndFindsADeadOne) {
    Node& b = add();
    config.keepalive = 1s;
    Node& a = add();
    establish(a, b);
    watch();
    run_for(20 * kSecond);
    EXPECT_TRUE(a.failures.empty());
    EXPECT_GE(sent(a, Type::kAckRequest).size(), 9U);
    EXPECT_LE(sent(a, Type::kAckRequest).size(), 21U);
    b.kill();
    EXPECT_EQ(wait_for_failure(a, 2 * kSecond + kTimeout + kTick), Status::kTimedOut);
}

TEST_F(Failure, AServerFreesVanishedClientsAndKeepsQuietOnes) {
    config.idle_timeout = 5s;
    Node& server = add();
    Stream& quiet = establish(add(), server);
    Node& vanishing = add();
    establish(vanishing, server);
    vanishing.kill();
    run_for(10 * kSecond + kTimeout + kTick);
    EXPECT_EQ(wait_for_failure(server, 0), Status::kTimedOut);
    EXPECT_EQ(server->stats().endpoints, 1U);
    EXPECT_EQ(server.device().routes(), 1U);
    quiet.send(1);
    EXPECT_TRUE(deliver(quiet));
}

TEST_F(Failure, ADeadDeviceFailsEveryEndpointAndLaterConnects) {
    Node& a = add();
    Node& b = add();
    Stream& busy = establish(a, b);
    Stream& idle = establish(a, b);
    a.device().fail();
    busy.send(3);
    EXPECT_EQ(flush(busy.endpoint(), kTick), Status::kDeviceError);
    run_for(kTick);
    EXPECT_EQ(idle->status(), Status::kDeviceError);
    EXPECT_EQ(a.failures.size(), 2U);
    EXPECT_EQ(a->connect(b.address()).status(), Status::kDeviceError);
}

TEST_F(Failure, ARouteThatFailsAtFirstIsTriedAgainOnThePassiveSide) {
    Node& a = add();
    Node& b = add();
    b.device().options().route_failures = 2;
    Stream& ab = connect(a, b);
    ab.send(3);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(b.device().options().route_failures, 0U);
}

TEST_F(Failure, AFailedRegistrationIsReported) {
    Node& a = add();
    a.device().options().registration_failures = 1;
    EXPECT_EQ(a->register_memory(buffer(100)).status(), Status::kNoMemory);
    EXPECT_TRUE(a->register_memory(buffer(100)));
}

}  // namespace
}  // namespace uct_ud::test
