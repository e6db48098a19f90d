// Sleeping, and what happens while the application is away.
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <filesystem>
#include <fstream>

#include "uct_node.h"

// UCX exports this, and installs no header for it.
extern "C" ucs_status_t uct_ep_invalidate(uct_ep_h, const void* params);

namespace uct_ud::test {
namespace {

int count_background_threads() {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::string name;
        std::ifstream{task.path() / "comm"} >> name;
        count += name == "uctud-progress" ? 1 : 0;
    }
    return count;
}

long sleeps_of_process() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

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

TEST_F(UctEvents, AMessageThatTheBackgroundTakesWakesTheSleeper) {
    a = std::make_unique<UctNode>("lo");
    b = std::make_unique<UctNode>("lo");
    uct_ep_h ep = a->connect(*b);
    std::atomic<int> calls = 0;
    b->set_handler(
        1, [&](char*, std::size_t, unsigned) { return ++calls, UCS_OK; }, UCT_CB_FLAG_ASYNC);
    flush(ep);
    // Until no timer is left that would make the descriptor readable anyway.
    pollfd event = arm(*b);
    while (poll(&event, 1, 300) == 1) b->progress(), event = arm(*b);
    require(try_send(ep, "sync"));
    require(try_send(ep, "async", 1));
    wait_until([&] { return calls == 1; }, [&] { a->progress(); });
    // This waits for the lock, and so for the end of the background's call.
    require(uct_iface_event_fd_get(b->iface, &event.fd));
    EXPECT_EQ(poll(&event, 1, 100), 1);
}

TEST_F(UctEvents, ADescriptorThatWasNeverArmedIsNotReadable) {
    const Variable no_thread{"UCTUD_BACKGROUND_PROGRESS", "off"};
    UctNode sender{"lo"};
    UctNode receiver{"lo"};
    sender.connect(receiver);
    pollfd event{.events = POLLIN};
    require(uct_iface_event_fd_get(receiver.iface, &event.fd));
    EXPECT_EQ(poll(&event, 1, 20), 0);
}

TEST_F(UctEvents, WorkThatACallLeavesWakesTheSleeper) {
    start();
    uct_ep_h ep = a->connect(*b);
    flush(ep);
    pollfd event = arm(*a);
    ASSERT_EQ(uct_ep_invalidate(ep, nullptr), UCS_OK);
    EXPECT_EQ(poll(&event, 1, 0), 1);
}

TEST_F(UctEvents, IdleInterfacesShareOneThreadThatSleeps) {
    UctNode node{"lo"};
    const UctNode other_worker{"lo"};
    for (int i = 0; i < 4; ++i) require(node.open_another(0));
    wait_until([] { return count_background_threads() == 1; });
    // Our own sleep counts once, and ThreadSanitizer's thread wakes ten times a second.
    wait_until([] {
        const long before = sleeps_of_process();
        std::this_thread::sleep_for(300ms);
        return sleeps_of_process() - before <= 5;
    });
}

TEST_F(UctEvents, ABacklogIsDeliveredALittleAtATime) {
    start();
    uct_ep_h ep = a->connect(*b);
    flush(ep);
    std::vector<std::string> sent;
    while (sent.size() < 1000) {
        sent.push_back(std::to_string(sent.size()));
        wait_until([&] { return try_send(ep, sent.back()) == UCS_OK; }, [&] { a->progress(); });
    }
    wait_until([&] { return uct_ep_flush(ep, 0, nullptr) == UCS_OK; }, [&] { a->progress(); });
    while (b->received.size() < sent.size()) {
        const std::size_t before = b->received.size();
        ASSERT_GT(b->progress(), 0U);
        ASSERT_LE(b->received.size() - before, 128U);
    }
    EXPECT_EQ(b->received, sent);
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

TEST_F(UctEvents, AsyncPendingRequestsGoOnAfterTheyHaveFilledTheWindow) {
    const Variable window{"UCTUD_MAX_WINDOW", "4"};
    start();
    uct_ep_h ep = a->connect(*b);
    const std::size_t sent = fill(ep);
    std::deque<Request> requests;
    while (requests.size() < 50) {
        requests.emplace_back([ep] { return try_send(ep, "async"); });
        // A request needs no queue if the background thread has made room meanwhile.
        while (uct_ep_pending_add(ep, &requests.back(), UCT_CB_FLAG_ASYNC) != UCS_OK) fill(ep);
    }
    wait_until([&] { return std::ranges::count(b->received, "async") == 50; },
               [&] { b->progress(); });
    EXPECT_GE(b->received.size(), sent + 50);
    a.reset();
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
