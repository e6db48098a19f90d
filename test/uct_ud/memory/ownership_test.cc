// Nothing is reused while the device may read it. The device itself reports changed bytes.
#include "common/poison.h"
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Ownership : public WireTest {
  protected:
    Node& add_without_inline() {
        options.device.max_inline = 0;
        return add();
    }
    static void stall(Node& node) { node.device().options().manual = true; }
    static void release(Node& node) { node.device().options().manual = false; }
    static void read_all(Node& node) {
        while (node.device().read_next()) {
        }
    }

    /// Has the peer acknowledge the original of the next message while its resend is unread.
    void acknowledge_during_a_resend(Stream& stream, const std::function<void()>& send) {
        watch(Fate::kHold, a, Type::kMessage);
        send();
        stream.send(4);
        stall(a);
        while (a->stats().resends == 0 && now() < kSecond) {
            read_all(a);
            a.device().complete_next();
            run_for(kMicrosecond);
        }
        ASSERT_EQ(a->stats().resends, 1U);
        ASSERT_GT(a.device().unread_posts(), 0U);
        net().release_held();
        run_for(kMillisecond);
        ASSERT_TRUE(stream.is_delivered());
    }

    Node& a = add_without_inline();
    Node& b = add_without_inline();
};

TEST_F(Ownership, AnAckFreesNothingUntilThePostHasFinished) {
    Stream& ab = establish(a, b);
    stall(a);
    ab.send(3);
    read_all(a);
    run_for(10 * kMillisecond);
    ASSERT_TRUE(ab.is_delivered());
    EXPECT_EQ(ab->stats().unacknowledged, 0U);
    EXPECT_GE(a->stats().tx_buffers_in_use, 3U);
    release(a);
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Ownership, AFinishedPostFreesNothingUntilItsAck) {
    Stream& ab = establish(a, b);
    b.pause();
    ab.send(3);
    run_for(50 * kMicrosecond);
    ASSERT_TRUE(wait([&] { return a.device().unfinished_posts() == 0; }));
    EXPECT_EQ(a->stats().tx_buffers_in_use, 3U);
    run_for(10 * kMillisecond);  // the packets of a peer that has stalled move to the heap
    EXPECT_EQ(a->stats().tx_buffers_in_use, 0U);
    EXPECT_GE(a->stats().tx_overflow_bytes, 3 * Stream::kSmall);
    b.resume();
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Ownership, TheAckOfTheOriginalDoesNotFreeAResend) {
    Stream& ab = establish(a, b);
    ASSERT_NO_FATAL_FAILURE(acknowledge_during_a_resend(ab, [&] { ab.send(1); }));
    ab.send(100);
    run_for(kMillisecond);
    release(a);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Ownership, TheAckOfTheOriginalCompletesNoSendOrFlushWhileAResendIsPosted) {
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 2000);
    Done& sent_out = done();
    Done& flushed = done();
    sent_out.then = [&] {
        fill_pattern(source.bytes, 0);
        EXPECT_EQ(a->deregister_memory(source.region), Status::kOk);
    };
    ASSERT_NO_FATAL_FAILURE(acknowledge_during_a_resend(ab, [&] {
        EXPECT_EQ(ab.try_send_from(source.bytes, source.region, &sent_out), Status::kInProgress);
        EXPECT_EQ(ab->flush(&flushed), Status::kInProgress);
    }));
    EXPECT_FALSE(sent_out.fired || flushed.fired);
    release(a);
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_TRUE(sent_out.fired);
}

TEST_F(Ownership, ACrossedConnectLeavesItsUnreadRequestAlone) {
    Node& c = add();
    stall(a);
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    run_for(100 * kMicrosecond);
    Stream& ac = connect(a, c);
    for (Stream* each : {&ab, &ba, &ac}) each->send(10);
    run_for(5 * kMillisecond);
    release(a);
    for (Stream* each : {&ab, &ba, &ac}) EXPECT_TRUE(deliver(*each));
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Ownership, ClosingAnEndpointLeavesItsUnreadAckAndRouteAlone) {
    Stream& ba = establish(b, a);
    Stream& ca = establish(add(), a);
    stall(a);
    ba.send(1);
    ASSERT_TRUE(wait([&] { return a.device().unread_posts() > 0; }));
    ASSERT_FALSE(is_error(ba.peer()->close(CloseMode::kCancel)));
    ca.send(5);
    run_for(5 * kSecond);
    release(a);
    EXPECT_TRUE(deliver(ca));
    EXPECT_TRUE(buffers_return(a));
    EXPECT_TRUE(wait([&] { return a.device().routes() == 1; }));
}

TEST_F(Ownership, NeitherCancelNorTimeoutCompletesASendThatTheDeviceHolds) {
    Stream& canceled = establish(a, b);
    Stream& timed_out = establish(a, b);
    const Memory source = memory(a, 4000);
    Done& first = done();
    Done& second = done();
    stall(a);
    ASSERT_EQ(canceled.try_send_from(source.bytes.first(2000), source.region, &first),
              Status::kInProgress);
    ASSERT_EQ(timed_out.try_send_from(source.bytes.last(2000), source.region, &second),
              Status::kInProgress);
    ASSERT_EQ(canceled->cancel(), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return is_error(timed_out->status()); }, 60 * kSecond));
    run_for(kSecond);
    EXPECT_FALSE(first.fired || second.fired);
    EXPECT_EQ(a->deregister_memory(source.region), Status::kBusy);
    release(a);
    EXPECT_EQ(wait(first), Status::kCanceled);
    EXPECT_EQ(wait(second), Status::kTimedOut);
}

TEST_F(Ownership, ClosingTheInterfaceStopsTheDeviceBeforeItCompletesASend) {
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 2000);
    Done& sent_out = done();
    sent_out.then = [&] { fill_pattern(source.bytes, 0); };
    stall(a);
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent_out), Status::kInProgress);
    EXPECT_TRUE(is_error(a.close()));
    EXPECT_EQ(sent_out.status, Status::kCanceled);
}

TEST_F(Ownership, AStormOfControlPacketsIsMostlyUnsignaled) {
    std::vector<Stream*> streams;
    streams.reserve(500);
    for (int i = 0; i < 500; ++i) streams.push_back(&connect(a, b));
    ASSERT_TRUE(wait([&] { return b.accepted.size() == streams.size(); }));
    for (Node* node : {&a, &b}) {
        ASSERT_TRUE(buffers_return(*node));
        const sim::DeviceCounters& counters = node->device().counters();
        EXPECT_GE(counters.posts, 500U);
        EXPECT_LT(counters.signaled_posts + counters.tail_signals, counters.posts / 8);
    }
}

TEST_F(Ownership, AnUnsignaledTailIsSignaledOnceTheQueueIsIdle) {
    Stream& ab = establish(a, b);
    watch();
    ab.send(1);
    ASSERT_FALSE(seen.at(0).signaled);
    run_for(10 * kMillisecond);
    for (Node* node : {&a, &b}) {
        EXPECT_EQ(node->device().unfinished_posts(), 0U);
        EXPECT_EQ((*node)->stats().tx_buffers_in_use, 0U);
    }
}

TEST_F(Ownership, ACompletionDoesNotWaitForTheQueueToBeIdle) {
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 2000);
    Done& sent_out = done();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent_out), Status::kInProgress);
    EXPECT_EQ(wait(sent_out, 50 * kMicrosecond), Status::kOk);
}

TEST_F(Ownership, EveryKindOfDeviceCarriesALossyExchange) {
    const std::array<sim::DeviceOptions, 5> devices{{
        {.max_inline = 0, .read_delay = 30 * kMicrosecond, .completion_delay = 200 * kMicrosecond},
        {.max_inline = 32, .max_pieces = 1, .completion_delay = 50 * kMicrosecond},
        {.max_pieces = 2, .ordered_completions = false, .read_delay = 5 * kMicrosecond},
        {.max_inline = 0, .poll_batch = 1, .needs_registration = false},
        {.post_failure = 0.1},
    }};
    net().faults() = {.loss = 0.05, .duplicate = 0.02, .reorder = 0.05};
    for (const std::uint32_t depth : {4U, 256U}) {
        for (const sim::DeviceOptions& device : devices) {
            options.device = device;
            config.tx_queue_depth = depth;
            Node& left = add();
            Stream& out = establish(left, add());
            Stream& back = reverse(out);
            back.send(300);
            const Memory source = memory(left, 1000);
            for (int round = 0; round < 30; ++round) {
                Done& sent_out = done();
                ASSERT_TRUE(wait([&] {
                    return out.try_send_from(source.bytes, source.region, &sent_out) !=
                           Status::kNoResource;
                }));
                out.send(10, 40);
                ASSERT_EQ(wait(sent_out), Status::kOk);
                ASSERT_TRUE(wait([&] { return out.backlog() == 0; }));
            }
            ASSERT_TRUE(deliver(out) && deliver(back));
            EXPECT_TRUE(buffers_return(left));
            EXPECT_EQ(left->stats().device_errors > 0, device.post_failure > 0);
        }
    }
}

TEST_F(Ownership, AFreeSendBufferIsPoisoned) {
#ifdef UCTUD_ASAN
    Stream& ab = establish(a, b);
    std::span<std::byte> space;
    const auto pack = [&](std::span<std::byte> given) {
        space = given;
        fill_pattern(space, 1);
        return space.size();
    };
    ASSERT_EQ(ab->am_bcopy(kTextId, pack), Status::kOk);
    EXPECT_EQ(__asan_region_is_poisoned(space.data(), space.size()), nullptr);
    ASSERT_TRUE(buffers_return(a));
    EXPECT_TRUE(__asan_address_is_poisoned(&space.front()));
    EXPECT_TRUE(__asan_address_is_poisoned(&space.back()));
#else
    GTEST_SKIP() << "needs AddressSanitizer";
#endif
}

}  // namespace
}  // namespace uct_ud::test
