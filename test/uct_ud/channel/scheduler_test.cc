// Flows that wait for the device.
#include "uct_ud/channel/scheduler.h"

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

using Blocked = WireTest;

TEST_F(Blocked, AFlowGetsItsServiceThoughItHasLookedRoutineSince) {
    CallGate gate;
    Scheduler scheduler{gate, 1};
    Task task{scheduler};
    task.block();
    task.set_routine(true);
    scheduler.unblock();
    std::vector<bool> routine;
    scheduler.for_each_unblocked([] { return true; },
                                 [&](Task& visited) { routine.push_back(visited.is_routine()); });
    EXPECT_EQ(routine, std::vector{false});
}

TEST_F(Blocked, FlowsShareADoorbellWhenTheDeviceHasRoomAgain) {
    Node& asker = add();
    config.tx_queue_depth = 16;
    Node& slow = add();
    const std::vector<Stream*> streams = establish_many(asker, slow, 64);
    slow.device().options().completion_delay = 50 * kMicrosecond;
    for (Stream* stream : streams) ASSERT_EQ(stream->endpoint().check(), Status::kInProgress);
    run_for(20 * kMicrosecond);
    asker.pause();
    const sim::DeviceCounters before = slow.device().counters();
    run_for(kMillisecond);
    const sim::DeviceCounters after = slow.device().counters();
    EXPECT_GE(after.posts - before.posts, 48U);
    EXPECT_LE(after.doorbells - before.doorbells, 12U);
}

TEST_F(Blocked, AFlowThatYieldedToDataGoesNextThoughTheDeviceReturnsNothing) {
    constexpr unsigned kDepth = 8;
    Node& asker = add();
    config.tx_queue_depth = kDepth;
    Node& slow = add();
    std::vector<Stream*> streams = establish_many(asker, slow, 2 * kDepth + 1);
    Stream& data = establish(slow, add());
    asker.pause();
    slow.pause();
    sim::Device& device = slow.device();
    device.options().manual = true;
    // Empties the send queue, lets `flows` ask, and returns how many packets are posted then.
    const auto ask = [&](unsigned flows) {
        for (; flows > 0; --flows, streams.pop_back())
            EXPECT_EQ(streams.back()->endpoint().check(), Status::kInProgress);
        asker->progress();
        run_for(3 * kMicrosecond);
        while (device.read_next() || device.complete_next()) {
        }
        for (int calls = 0; calls < 4; ++calls) slow->progress();
        return device.unread_posts();
    };
    ASSERT_EQ(ask(kDepth), kDepth);
    ASSERT_EQ(data.try_send(), Status::kOk);
    slow->progress();
    ASSERT_EQ(ask(kDepth), kDepth);  // ACKs alone, which use up their share
    EXPECT_EQ(ask(1), 2U);           // the message, and then the ACK
    device.options().manual = false;
}

}  // namespace
}  // namespace uct_ud::test
