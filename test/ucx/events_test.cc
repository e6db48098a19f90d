// Sleeping, and UCX's async thread.
#include <poll.h>

#include <atomic>

#include "uct_node.h"

namespace uct_ud::test {
namespace {

class UctEvents : public UctTest {
  protected:
    // Returns the armed descriptor.
    static pollfd arm(UctNode& node) {
        pollfd event{.events = POLLIN};
        require(uct_iface_event_fd_get(node.iface, &event.fd));
        wait_until(
            [&] {
                return uct_iface_event_arm(node.iface, UCT_EVENT_RECV | UCT_EVENT_SEND_COMP) ==
                       UCS_OK;
            },
            [&] { node.progress(); });
        return event;
    }

    static void sleep_until(UctNode& node, const std::function<bool()>& done) {
        while (true) {
            pollfd event = arm(node);
            if (done()) return;
            ASSERT_EQ(poll(&event, 1, 20'000), 1);
            node.progress();
        }
    }
};

TEST_F(UctEvents, SleepersWakeForMessagesAndCompletions) {
    start();
    uct_ep_h ep = a->connect(*b);
    std::thread receiver{[&] { sleep_until(*b, [&] { return b->received.size() == 20; }); }};
    for (int i = 0; i < 20; ++i) {
        require(try_send(ep, "wake up"));
        Done done;
        if (uct_ep_flush(ep, 0, &done) == UCS_INPROGRESS) {
            sleep_until(*a, [&] { return done.calls == 1; });
        }
    }
    receiver.join();
}

TEST_F(UctEvents, OnlyAsyncHandlersRunWhileTheApplicationIsAway) {
    for (const auto mode : {UCS_ASYNC_MODE_THREAD_SPINLOCK, UCS_ASYNC_MODE_THREAD_MUTEX}) {
        a.reset();
        b.reset();
        start({.async_mode = mode});
        ASSERT_NE(b->attributes.cap.flags & UCT_IFACE_FLAG_CB_ASYNC, 0U);
        std::atomic<bool> called = false;
        b->set_handler(
            1, [&](char*, std::size_t, unsigned) { return called = true, UCS_OK; },
            UCT_CB_FLAG_ASYNC);
        uct_ep_h ep = a->connect(*b);
        pollfd event = arm(*b);
        require(try_send(ep, "first"));
        require(try_send(ep, "second"));
        require(try_send(ep, "async", 1));
        wait_until([&] { return called.load(); }, [&] { a->progress(); });
        EXPECT_EQ(poll(&event, 1, 20'000), 1);
        EXPECT_EQ(uct_iface_event_arm(b->iface, UCT_EVENT_RECV), UCS_ERR_BUSY);
        EXPECT_TRUE(b->received.empty());
        b->progress();
        EXPECT_EQ(b->received, (std::vector<std::string>{"first", "second"}));
    }
}

TEST_F(UctEvents, OnlyAsyncPendingRequestsRunWhileTheApplicationIsAway) {
    start();
    uct_ep_h ep = a->connect(*b);
    const std::size_t sent = fill(ep);
    const auto application = std::this_thread::get_id();
    Request async{[&] { return try_send(ep, "async"); }};
    Request sync{[&] {
        EXPECT_EQ(std::this_thread::get_id(), application);
        return try_send(ep, "sync");
    }};
    ASSERT_EQ(uct_ep_pending_add(ep, &async, UCT_CB_FLAG_ASYNC), UCS_OK);
    ASSERT_EQ(uct_ep_pending_add(ep, &sync, 0), UCS_OK);
    wait_until([&] { return b->received.size() > sent; }, [&] { b->progress(); });
    EXPECT_EQ(b->received.back(), "async");
    run_until([&] { return b->received.back() == "sync"; });
}

TEST_F(UctEvents, WithoutAnAsyncThreadNoAsyncCallbacksArePromised) {
    start({.async_mode = UCS_ASYNC_MODE_POLL});
    EXPECT_EQ(a->attributes.cap.flags & UCT_IFACE_FLAG_CB_ASYNC, 0U);
    uct_ep_h ep = a->connect(*b);
    send(ep, "hello");
    flush(ep);
    run_until([&] { return !b->received.empty(); });
}

}  // namespace
}  // namespace uct_ud::test
