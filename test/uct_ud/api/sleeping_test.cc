// The event descriptor and the background thread.
#include <poll.h>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

/// The simulated network has no descriptors.
using Sleeping = DatapathTest;
INSTANTIATE_TEST_SUITE_P(, Sleeping, testing::Values(Medium::kUdp, Medium::kVerbs),
                         testing::PrintToStringParamName());

/// Runs the paused `node` only when its descriptor says so.
bool sleep_until(Rig& rig, Node& node, const std::function<bool()>& condition) {
    pollfd event{.fd = *node->event_fd(), .events = POLLIN};
    while (!condition()) {
        const Status armed = node->arm();
        if (is_error(armed)) return false;
        if (armed == Status::kOk && !rig.wait([&] { return poll(&event, 1, 0) == 1; }))
            return false;
        node->progress();
    }
    return true;
}

TEST_P(Sleeping, APacketWakesTheDescriptor) {
    Node& a = add();
    Node& b = add();
    b.pause();
    Stream& ab = connect(a, b);
    ab.send(300);
    EXPECT_TRUE(sleep_until(*this, b, [&] { return ab.is_delivered(); }));
}

TEST_P(Sleeping, AReopenedWindowAndACompletionWakeTheDescriptor) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    ab.fill_window(Stream::kFull);
    ASSERT_TRUE(sleep_until(*this, a, [&] { return ab.try_send() == Status::kOk; }));
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    EXPECT_TRUE(sleep_until(*this, a, [&] { return flushed.fired; }));
}

TEST_P(Sleeping, ATimerWakesTheDescriptor) {
    config.peer_timeout = 100ms;
    Node& a = add();
    Node& b = add();
    a.pause();
    b.pause();
    connect(a, b);
    EXPECT_TRUE(sleep_until(*this, a, [&] { return !a.failures.empty(); }));
}

TEST_P(Sleeping, TheBackgroundThreadReceivesAndLeavesCallbacksToProgress) {
    Node& a = add();
    config.background_progress = true;
    Node& b = add();
    b.pause();
    Stream& ab = connect(a, b);
    ab.send(100);
    ASSERT_TRUE(wait([&] { return ab.backlog() == 0; }));
    EXPECT_TRUE(wait([&] { return a->stats().tx_buffers_in_use == 0; }));
    EXPECT_EQ(ab->flush(), Status::kInProgress);
    EXPECT_EQ(ab.received(), 0U);
    EXPECT_TRUE(b.accepted.empty());
    EXPECT_TRUE(sleep_until(*this, b, [&] { return ab.is_delivered(); }));
    EXPECT_EQ(b.accepted.size(), 1U);
}

TEST_P(Sleeping, AnIdleInterfaceStaysAsleep) {
    Node& a = add();
    if (!a->capabilities().ordered_completions)
        GTEST_SKIP() << "EFA may have no events, and is polled";
    a.pause();
    pollfd event{.fd = *a->event_fd(), .events = POLLIN};
    EXPECT_EQ(*a->event_fd(), event.fd);
    a->progress();
    ASSERT_EQ(a->arm(), Status::kOk);
    EXPECT_EQ(poll(&event, 1, 20), 0);
}

TEST_P(Sleeping, TheFirstCallAfterASleepRunsTheTimers) {
    Node& b = add();
    b.pause();
    config.linger = 0ms;
    config.datapath = b->capabilities().datapath;
    config.device = b->capabilities().device;
    // A caller that spins reads the system's clock, but not the rig's, at every fourth call.
    for (int phase = 0; phase < 4; ++phase) {
        const Result<Iface::Ptr> opened = Iface::open(config);
        ASSERT_TRUE(opened);
        const Iface::Ptr& a = *opened;
        ASSERT_TRUE(a->connect(b.address()));
        for (int i = 0; i < 100 + phase; ++i) a->progress();
        ASSERT_FALSE(is_error(a->arm()));
        poll(nullptr, 0, 50);
        const std::uint64_t before = a->stats().packets_sent;
        a->progress();
        EXPECT_GT(a->stats().packets_sent, before);
    }
}

}  // namespace
}  // namespace uct_ud::test
