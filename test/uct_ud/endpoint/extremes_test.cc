// Rare meetings of limits, long pauses and background progress.
#include <poll.h>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

using Extremes = WireTest;

TEST_F(Extremes, BackgroundProgressDoesNotStrandPendingRequests) {
    config.tx_queue_depth = 4;
    Node& a = add();
    Node& b = add();
    Stream& busy = establish(a, b);
    Stream& waiting = establish(a, b);
    run_for(kSecond);  // so that no timer of `waiting` runs
    a.pause();
    a.device().options().manual = true;
    busy.fill_window();
    waiting.fill_window();
    Request& queued = request(waiting);
    ASSERT_EQ(waiting->add_pending(queued), Status::kOk);
    a.host().progress();
    ASSERT_FALSE(queued.ended);

    a.device().options().manual = false;
    a.host().set_polling(sim::Polling::kBackground);
    run_for(kMillisecond);
    a.resume();
    EXPECT_TRUE(wait([&] { return queued.ended; }, kSecond));
}

TEST_F(Extremes, AnAckHalfATurnAwayIsImpossible) {
    Node& a = add();
    Node& b = add();
    watch();
    Stream& ab = establish(a, b);
    Packet ack = sent(b, Type::kAck).back();
    wire::Control control = ack.control().value();
    control.header.ack = control.header.ack.plus(1U << 31U);
    ack.set_control(control);

    ab.send(3);
    net().inject(ack);
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ(a->stats().dropped_out_of_window, 1U);
}

TEST_F(Extremes, LossIsFoundAfterAPauseOfHalfATurnOfTheStamps) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().block(a.host(), b.host());
    ab.send(1);
    Done& checked = done();
    ASSERT_EQ(ab->check(&checked), Status::kInProgress);
    run_for(kMillisecond);
    a.pause();
    b.pause();
    run_for(80 * kSecond);
    net().heal();
    a.resume();
    b.resume();
    EXPECT_TRUE(deliver(ab, kSecond));
    EXPECT_EQ(wait(checked, kSecond), Status::kOk);
}

TEST_F(Extremes, AnswersThatCannotBeSentHoldFurtherOffersBack) {
    config.max_offers = 16;
    config.rx_spare_buffers = 8;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<KeptMessage> kept;
    a.on_message = [&](Message& message) { kept.push_back(message.keep()); };
    reverse(ab).send(20);
    run_for(kMillisecond);
    ASSERT_EQ(ab.peer()->stats().credit, 0U);

    b.on_offer = [](Message& /*header*/, Offer& offer) { offer.decline(); };
    std::size_t offered = 0;
    const auto offer_more = [&] {
        while (offered < 3000 && ab->am_large(kTextId, {}, {}, nullptr) == Status::kInProgress)
            ++offered;
        return b.offers.size() == 3000;
    };
    EXPECT_FALSE(wait(offer_more, 100 * kMillisecond));
    EXPECT_LT(b.offers.size(), 1100U);

    a.on_message = nullptr;
    for (const KeptMessage& message : kept) message.descriptor->release();
    EXPECT_TRUE(wait(offer_more));
}

TEST_F(Extremes, CancelAfterAFailureSilencesTheErrorHandler) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    a.host().set_polling(sim::Polling::kBackground);
    ASSERT_EQ(ab.peer()->close(), Status::kOk);
    run_for(kMillisecond);
    ASSERT_EQ(ab->status(), Status::kClosedByPeer);
    ASSERT_EQ(ab->cancel(), Status::kOk);
    a.resume();
    run_for(kMillisecond);
    EXPECT_TRUE(a.failures.empty());
}

TEST_F(Extremes, CloseNoticesDoNotUseUpTheReceivesThatItsDataNeeds) {
    config.rx_queue_depth = 32;
    Node& a = add();
    config.rx_queue_depth = 1024;
    Node& b = add();
    for (int i = 0; i < 100; ++i) establish(a, b);
    Stream& last = establish(a, b);
    watch(Fate::kDrop, a, Type::kMessage, 2);
    last.send(1);
    EXPECT_EQ(a.close(), Status::kOk);
    EXPECT_TRUE(last.is_delivered());
    EXPECT_TRUE(wait([&] { return b.failures.size() == 101; }, kSecond));
}

TEST_F(Extremes, EverySendAfterArmCanWakeTheSleeper) {
    Node& a = add();
    Node& b = add();
    Stream& timed = establish(a, b);
    Stream& quiet = establish(a, b);
    b.pause();
    timed.send(1);
    run_for(50 * kMillisecond);  // its probes are now far apart
    a.pause();
    while (a->arm() != Status::kOk) a.host().progress();
    ASSERT_EQ(timed.try_send(), Status::kOk);
    pollfd event{*a->event_fd(), POLLIN, 0};
    ASSERT_EQ(quiet.try_send(), Status::kOk);
    EXPECT_EQ(poll(&event, 1, 5), 1);
}

}  // namespace
}  // namespace uct_ud::test
