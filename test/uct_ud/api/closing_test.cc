// Flushing, checking, cancelling and closing.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Flushing);
UCTUD_ON_EVERY_DATAPATH(Closing);

TEST_P(Flushing, AnIdleEndpointIsFlushedAtOnce) {
    Node& a = add();
    Stream& ab = establish(a, add());
    Done& untouched = done();
    EXPECT_EQ(ab->flush(&untouched), Status::kOk);
    EXPECT_EQ(ab->fence(), Status::kOk);
    EXPECT_EQ(a->fence(), Status::kOk);
    run_for(2 * kMillisecond);
    EXPECT_EQ(untouched.count, 1);
}

TEST_P(Flushing, WaitsForTheHandshake) {
    Node& a = add();
    Node& b = add();
    b.pause();
    Stream& ab = connect(a, b);
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    run_for(5 * kMillisecond);
    EXPECT_FALSE(flushed.fired);
    b.resume();
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_TRUE(ab->connected());
}

TEST_P(Flushing, NeedsNoRoomInTheWindowAndComesAfterTheSends) {
    Node& a = add();
    Stream& ab = establish(a, add());
    const Memory source = memory(a, 200);
    Done& sent = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ab.fill_window();
    Done& flushed = done();
    flushed.then = [&] { EXPECT_TRUE(sent.fired && ab.is_delivered()); };
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    EXPECT_EQ(wait(flushed), Status::kOk);
}

TEST_P(Flushing, CanBePolled) {
    Node& a = add();
    Stream& ab = establish(a, add());
    const Memory source = memory(a, 200);
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, nullptr), Status::kInProgress);
    EXPECT_EQ(ab->flush(), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return ab->flush() == Status::kOk; }));
    EXPECT_EQ(a->deregister_memory(source.region), Status::kOk);
}

TEST_P(Flushing, DoesNotWaitForLaterSends) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ab.send(2);
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    ab.send(1'000'000'000);
    EXPECT_EQ(wait(flushed), Status::kOk);
}

TEST_P(Flushing, TheInterfaceWaitsForEveryEndpointClosingOnesToo) {
    Node& a = add();
    Node& b = add();
    Node& c = add();
    EXPECT_EQ(a->flush(), Status::kOk);
    Stream& ab = establish(a, b);
    Stream& ac = establish(a, c);
    c.pause();
    ab.send(3);
    ac.send(3);
    ASSERT_EQ(ac->close(), Status::kInProgress);
    Done& flushed = done();
    ASSERT_EQ(a->flush(&flushed), Status::kInProgress);
    ASSERT_TRUE(deliver(ab));
    run_for(2 * kMillisecond);
    EXPECT_FALSE(flushed.fired);
    c.resume();
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_TRUE(ac.is_delivered());
    EXPECT_EQ(a->flush(), Status::kOk);
}

TEST_P(Flushing, TheInterfaceLeavesFailuresToTheErrorHandler) {
    config.peer_timeout = 100ms;
    Node& a = add();
    Node& b = add();
    b.pause();
    connect(a, b).send(1);
    Done& flushed = done();
    ASSERT_EQ(a->flush(&flushed), Status::kInProgress);
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_EQ(wait_for_failure(a), Status::kTimedOut);
}

TEST_P(Flushing, ACheckWaitsForASignOfLife) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    run_for(5 * kMillisecond);
    b.pause();
    Done& checked = done();
    ASSERT_EQ(ab->check(&checked), Status::kInProgress);
    run_for(5 * kMillisecond);
    EXPECT_FALSE(checked.fired);
    b.resume();
    EXPECT_EQ(wait(checked), Status::kOk);
    EXPECT_EQ(ab.received(), 1U);
}

TEST_P(Flushing, ACheckOfASilentPeerFailsTheEndpoint) {
    config.peer_timeout = 200ms;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    run_for(5 * kMillisecond);
    b.pause();
    ASSERT_EQ(ab->check(), Status::kInProgress);
    EXPECT_EQ(wait_for_failure(a), Status::kTimedOut);
}

TEST_P(Closing, AGracefulCloseDeliversWhatWasAcceptedAndTellsThePeer) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 200);
    Done& sent = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ab.fill_window();
    b.on_error = [&](Endpoint&) { EXPECT_TRUE(ab.is_delivered()); };
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(sent.status, Status::kOk);
    EXPECT_TRUE(sent.fired && sent.order < closed.order);
    EXPECT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    EXPECT_TRUE(wait([&] { return a->stats().endpoints + b->stats().endpoints == 0; }));
    EXPECT_TRUE(a.failures.empty());
}

TEST_P(Closing, ACloseBeforeTheHandshakeStillDelivers) {
    Node& a = add();
    Stream& ab = connect(a, add());
    ab.send(5);
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(ab.received(), 5U);
}

TEST_P(Closing, AnIdleEndpointClosesAtOnce) {
    Node& a = add();
    Node& b = add();
    Done& untouched = done();
    EXPECT_EQ(establish(a, b)->close(CloseMode::kGraceful, &untouched), Status::kOk);
    EXPECT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    EXPECT_TRUE(wait([&] { return a->stats().endpoints == 0; }));
    EXPECT_EQ(untouched.count, 1);
}

TEST_P(Closing, NothingIsDeliveredAfterACloseAndThePeerLearnsSo) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    ab.send(3);
    ASSERT_FALSE(is_error(ab.peer()->close()));
    EXPECT_EQ(flush(ab.endpoint()), Status::kClosedByPeer);
    EXPECT_EQ(ab.received(), 1U);
    EXPECT_TRUE(b.failures.empty());
}

TEST_P(Closing, BothSidesMayCloseAtOnceWithDataInFlight) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    ab.send(3);
    ba.send(3);
    Done& a_closed = done();
    Done& b_closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &a_closed), Status::kInProgress);
    ASSERT_EQ(ba->close(CloseMode::kGraceful, &b_closed), Status::kInProgress);
    EXPECT_EQ(wait(a_closed), Status::kClosedByPeer);
    EXPECT_EQ(wait(b_closed), Status::kClosedByPeer);
    EXPECT_TRUE(wait([&] { return a->stats().endpoints + b->stats().endpoints == 0; }));
}

TEST_P(Closing, ACancellingCloseDoesNotWaitForThePeer) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.pause();
    const Memory source = memory(a, 200);
    Done& sent = done();
    Done& flushed = done();
    Done& closed = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    ab.fill_window();
    Request& queued = request(ab);
    ASSERT_EQ(ab->add_pending(queued), Status::kOk);
    ASSERT_EQ(ab->close(CloseMode::kCancel, &closed), Status::kInProgress);

    EXPECT_EQ(wait(closed), Status::kCanceled);
    EXPECT_EQ(closed.order, std::max(sent.order, flushed.order) + 1);
    EXPECT_EQ(sent.status, Status::kCanceled);
    EXPECT_EQ(flushed.status, Status::kCanceled);
    EXPECT_EQ(queued.outcome, Status::kCanceled);
    EXPECT_EQ(a->deregister_memory(source.region), Status::kOk);
    b.resume();
    EXPECT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    EXPECT_TRUE(a.failures.empty());
}

TEST_P(Closing, CancelFailsTheEndpointQuietly) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.pause();
    const Memory source = memory(a, 200);
    Done& sent = done();
    Done& canceled = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ASSERT_EQ(ab->cancel(&canceled), Status::kInProgress);
    EXPECT_EQ(wait(canceled), Status::kOk);
    EXPECT_TRUE(sent.fired && sent.order < canceled.order);
    EXPECT_EQ(sent.status, Status::kCanceled);
    EXPECT_EQ(ab.try_send(), Status::kCanceled);
    EXPECT_EQ(ab->fence(), Status::kCanceled);
    EXPECT_FALSE(ab->connected());
    EXPECT_EQ(ab->cancel(), Status::kOk);

    b.resume();
    EXPECT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    EXPECT_TRUE(a.failures.empty());
    EXPECT_EQ(ab->close(), Status::kOk);
}

TEST_P(Closing, AFailedEndpointRefusesEverythingWithItsError) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    EXPECT_FALSE(ab->error());
    ab.send(1);
    ASSERT_FALSE(is_error(ab.peer()->close()));
    constexpr Status kClosed = Status::kClosedByPeer;
    ASSERT_EQ(wait_for_failure(a), kClosed);

    const Memory source = memory(a, 200);
    Done& untouched = done();
    Request& unqueued = request(ab);
    EXPECT_EQ(ab.try_send(), kClosed);
    EXPECT_EQ(ab->am_short_iov(kTextId, {}), kClosed);
    EXPECT_EQ(ab->am_bcopy(kTextId, [](std::span<std::byte>) { return 0U; }), kClosed);
    EXPECT_EQ(ab.try_send_from(source.bytes, source.region, &untouched), kClosed);
    EXPECT_EQ(ab->am_large(kTextId, {}, source, &untouched), kClosed);
    EXPECT_EQ(ab->add_pending(unqueued), kClosed);
    EXPECT_EQ(ab->flush(&untouched), kClosed);
    EXPECT_EQ(ab->check(&untouched), kClosed);
    EXPECT_EQ(ab->error().message(), a.failures[0].message);
    EXPECT_TRUE(contains(a.failures[0].message, b.address().to_string())) << a.failures[0].message;
    EXPECT_EQ(ab->close(), Status::kOk);
    run_for(2 * kMillisecond);
    EXPECT_EQ(untouched.count, 1);
    EXPECT_FALSE(unqueued.ended);
    EXPECT_EQ(a.failures.size(), 1U);
}

TEST_P(Closing, APeerThatTookEverythingAndClosedDoesNotFailAFlush) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_FALSE(is_error(ab.peer()->close()));
    ASSERT_EQ(wait_for_failure(a), Status::kClosedByPeer);
    EXPECT_EQ(ab->flush(), Status::kOk);
}

TEST_P(Closing, AnAdoptedEndpointOutlivesItsFailure) {
    Node& a = add();
    Node& b = add();
    Stream& left = establish(a, b);
    Stream& adopted_early = establish(a, b);
    Stream& adopted_late = establish(a, b);
    adopted_early.peer()->adopt();
    b.on_error = [&](Endpoint& endpoint) {
        if (&endpoint == adopted_late.peer()) endpoint.adopt();
    };
    for (Stream* each : {&left, &adopted_early, &adopted_late}) {
        ASSERT_FALSE(is_error((*each)->close()));
    }
    ASSERT_TRUE(wait([&] { return b.failures.size() == 3 && b->stats().endpoints == 2; }));
    for (Stream* each : {&adopted_early, &adopted_late}) {
        EXPECT_EQ(each->peer()->status(), Status::kClosedByPeer);
        EXPECT_EQ(each->peer()->close(), Status::kOk);
    }
    EXPECT_TRUE(wait([&] { return b->stats().endpoints == 0; }));
}

TEST_P(Closing, TheInterfaceDeliversWhatWasAcceptedAndFreesTheRest) {
    config.linger = 20s;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    a.on_message = [](Message& message) { static_cast<void>(message.keep()); };
    Stream& ba = reverse(ab);
    ba.send(3);
    ASSERT_TRUE(deliver(ba));
    const Memory source = memory(a, 200);
    Done& sent = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ab.fill_window();
    Stream& unfinished = connect(a, b);
    unfinished.send(2);

    EXPECT_EQ(a.close(), Status::kOk);
    EXPECT_TRUE(sent.fired);
    EXPECT_EQ(sent.status, Status::kOk);
    EXPECT_TRUE(ab.is_delivered() && unfinished.is_delivered());
    EXPECT_TRUE(wait([&] { return b.failures.size() == 2; }));
    EXPECT_TRUE(a.failures.empty());
}

TEST_P(Closing, TheInterfaceReportsWhatWasNeverAcknowledged) {
    config.linger = 20ms;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.pause();
    const Memory source = memory(a, 200);
    Done& sent = done();
    Done& flushed = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ASSERT_EQ(a->flush(&flushed), Status::kInProgress);
    ab.fill_window();
    Request& queued = request(ab);
    ASSERT_EQ(ab->add_pending(queued), Status::kOk);

    EXPECT_TRUE(is_error(a.close()));
    EXPECT_TRUE(sent.fired && flushed.fired);
    EXPECT_EQ(sent.status, Status::kCanceled);
    EXPECT_EQ(queued.outcome, Status::kCanceled);
}

TEST_P(Closing, EveryOperationOfAClosedEndpointCompletesOnce) {
    config.linger = 0s;
    Node& a = add();
    Node& b = add();
    std::vector<Done*> completions;
    const auto start_work = [&](Stream& on) {
        const Memory source = memory(a, 200);
        EXPECT_EQ(on.try_send_from(source.bytes, source.region, completions.emplace_back(&done())),
                  Status::kInProgress);
        EXPECT_EQ(on->flush(completions.emplace_back(&done())), Status::kInProgress);
    };
    Stream& graceful = establish(a, b);
    Stream& abrupt = establish(a, b);
    a.pause();
    start_work(graceful);
    start_work(abrupt);
    ASSERT_TRUE(wait([&] { return graceful.is_delivered() && abrupt.is_delivered(); }));
    run_for(kMillisecond);
    b.pause();
    start_work(graceful);
    start_work(abrupt);

    ASSERT_EQ(graceful->close(CloseMode::kGraceful, completions.emplace_back(&done())),
              Status::kInProgress);
    ASSERT_EQ(abrupt->close(CloseMode::kCancel, completions.emplace_back(&done())),
              Status::kInProgress);
    EXPECT_TRUE(is_error(a.close()));
    for (std::size_t i = 0; i < completions.size(); ++i) {
        const Done& each = *completions[i];
        EXPECT_TRUE(each.fired) << i;
        const bool may_have_succeeded = i < 4;
        EXPECT_TRUE(each.status == Status::kCanceled ||
                    (may_have_succeeded && each.status == Status::kOk))
            << i;
    }
}

using CancelingOnASlowDevice = WireTest;

TEST_F(CancelingOnASlowDevice, AwaitingTheDeviceGetsAPayloadBackBeforeItsCompletion) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.device().options().read_delay = kMillisecond;
    const Memory source = memory(a, 1000);
    Done& sent = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ASSERT_EQ(ab->cancel(), Status::kInProgress);
    ASSERT_TRUE(a.device().holds(source.bytes));
    EXPECT_EQ(a->await_device(), Status::kOk);
    EXPECT_FALSE(a.device().holds(source.bytes));
}

using ClosingOnAStalledDevice = WireTest;

TEST_F(ClosingOnAStalledDevice, TheLastCompletionMayCancelItsEndpoint) {
    config.tx_queue_depth = 4;
    config.linger = 1ms;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    a.device().options().manual = true;
    const Memory source = memory(a, 1000);
    Done& sent = done();
    sent.then = [&] { EXPECT_FALSE(is_error(ab->cancel())); };
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    ab.fill_window();
    run_for(10 * kMillisecond);  // probes fill the rest of the send queue
    EXPECT_EQ(a.close(), Status::kCanceled);
    EXPECT_EQ(sent.status, Status::kCanceled);
}

}  // namespace
}  // namespace uct_ud::test
