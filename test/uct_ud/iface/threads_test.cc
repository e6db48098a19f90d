// Several threads, and the background thread. These also run under ThreadSanitizer.
#include <poll.h>

#include <atomic>
#include <barrier>

#include "iface/node.h"

namespace uct_ud::test {
namespace {

void in_threads(std::uint32_t count, const std::function<void(std::uint32_t)>& body) {
    std::vector<std::jthread> threads;
    for (std::uint32_t i = 0; i < count; ++i) threads.emplace_back(body, i);
}

struct CountedCompletion : Completion {
    CountedCompletion() {
        callback = [](Completion& self) { ++static_cast<CountedCompletion&>(self).calls; };
    }
    std::atomic<int> calls = 0;
};

Config with_background() {
    Config config = loopback_config();
    config.background_progress = true;
    return config;
}

Config thread_safe(bool background = false) {
    Config config = loopback_config();
    config.thread_mode = ThreadMode::kSafe;
    config.background_progress = background;
    return config;
}

TEST(Threads, SixteenOpenTalkAndCloseWhileSomeFallSilentForTheTimeout) {
    constexpr std::uint32_t kThreads = 16;
    std::array<Address, kThreads> addresses;
    std::barrier opened{kThreads};
    std::atomic<std::uint32_t> streamed = 0;
    std::array<std::atomic<bool>, kThreads> is_silent{};
    std::atomic<std::uint32_t> finished = 0;
    std::atomic<std::uint32_t> successes = 0;
    in_threads(kThreads, [&](std::uint32_t me) {
        EXPECT_TRUE(list_devices());
        Config config = loopback_config();
        config.peer_timeout = 200ms;
        config.background_progress = me % 4 == 1;
        std::array<CountedCompletion, 3> completions;
        Node node{config};
        addresses[me] = node->address();
        opened.arrive_and_wait();

        const std::uint32_t next = (me + 1) % kThreads;
        Endpoint& endpoint = node.connect(addresses[next]);
        std::array<bool, 3> accepted{};
        static_cast<void>(stream(node, endpoint, me, 20, {&node}));
        ++streamed;
        EXPECT_TRUE(run_until({&node}, [&] { return streamed == kThreads; }));
        // Every fourth is silent until the one before it has given up.
        if (me % 4 == 0) {
            is_silent[me] = true;
            is_silent[me].wait(true);
        } else if (next % 4 == 0) {
            EXPECT_TRUE(run_until({&node}, [&] { return is_silent[next].load(); }));
        }
        for (int i = 0; i < 10; ++i) static_cast<void>(node.send(endpoint, me));
        accepted[0] = endpoint.flush(&completions[0]) == Status::kInProgress;
        accepted[1] = endpoint.check(&completions[1]) == Status::kInProgress;
        EXPECT_TRUE(run_until({&node}, [&] { return !accepted[1] || completions[1].calls > 0; }));
        if (is_silent[next].exchange(false)) {
            EXPECT_TRUE(is_error(endpoint.status()));
            is_silent[next].notify_one();
        }
        if (endpoint.connected()) ++successes;
        accepted[2] = endpoint.close(CloseMode::kGraceful, &completions[2]) == Status::kInProgress;
        ++finished;
        EXPECT_TRUE(run_until({&node}, [&] { return finished == kThreads; }));
        node.iface.reset();
        for (std::size_t i = 0; i < 3; ++i) EXPECT_EQ(completions[i].calls, accepted[i] ? 1 : 0);
    });
    EXPECT_GT(successes, 0U);
}

TEST(ThreadSafeMode, ManyThreadsShareInterfacesAndAnEndpoint) {
    constexpr std::uint32_t kThreads = 4;
    constexpr std::uint32_t kMessages = 1000;
    for (const bool background : {false, true}) {
        const Node a{thread_safe(background)};
        Node b{thread_safe(background)};
        std::atomic<std::uint32_t> delivered = 0;
        b.on_message = [&](Message&) { ++delivered; };
        Endpoint& shared = a.connect(b->address());
        in_threads(kThreads, [&](std::uint32_t me) {
            Endpoint& endpoint = me % 2 == 0 ? shared : a.connect(b->address());
            for (std::uint32_t i = 0; i < kMessages; ++i) {
                ASSERT_TRUE(run_until({&a, &b}, [&] {
                    return endpoint.am_short(Node::kHandler, numbered_message(me, i)) ==
                           Status::kOk;
                }));
                if (i % 100 != 0) continue;
                EXPECT_GT(a->stats().packets_sent, 0U);
                EXPECT_FALSE(endpoint.dump().empty());
            }
            CountedCompletion flushed;
            if (endpoint.flush(&flushed) == Status::kInProgress) {
                ASSERT_TRUE(run_until({&a, &b}, [&] { return flushed.calls == 1; }));
            }
            EXPECT_EQ(flushed.status, Status::kOk);
        });
        ASSERT_TRUE(run_until({&b}, [&] { return delivered == kThreads * kMessages; }));
        for (std::uint32_t i = 0; i < kThreads; ++i) EXPECT_EQ(b.received[i], kMessages);
    }
}

TEST(ThreadSafeMode, ASleeperIsWokenToRepairAnotherThreadsLostSend) {
    Node a{thread_safe()};
    Node b;
    Endpoint& endpoint = a.connect(b->address());
    ASSERT_TRUE(stream(a, endpoint, 0, 1, {&a, &b}));
    while (a.progress_or_sleep(150ms)) continue;

    std::atomic<bool> stop = false;
    std::atomic<bool> armed = false;
    std::jthread sleeper{[&] {
        while (!stop) ASSERT_TRUE(a.progress_or_sleep(25s, [&] { armed = true; }));
    }};
    EXPECT_TRUE(run_until({}, [&] { return armed.load(); }));
    b.lose_incoming(1);
    EXPECT_EQ(a.send(endpoint, 0), Status::kOk);
    b.lose_incoming(0);
    EXPECT_TRUE(run_until({&b}, [&] { return b.received[0] == 2; }));
    stop = true;
    b.iface.reset();  // its goodbye wakes the sleeper
}

/// Sends `count` messages, and waits until the peer's library has them.
bool hand_over(Node& sender, Endpoint& endpoint, int count) {
    while (count-- > 0) EXPECT_EQ(sender.send(endpoint, 0), Status::kOk);
    return run_until({&sender}, [&] {
        return endpoint.dump().find("the peer to call progress()") != std::string::npos;
    });
}

TEST(BackgroundProgress, ReceivesButLeavesCallbacksToTheUsersCall) {
    Node busy{with_background()};
    const std::thread::id user = std::this_thread::get_id();
    busy.on_message = [&](Message&) { EXPECT_EQ(std::this_thread::get_id(), user); };
    Node sender;
    ASSERT_TRUE(hand_over(sender, sender.connect(busy->address()), 10));
    EXPECT_TRUE(busy.received.empty());
    EXPECT_TRUE(run_until({&busy}, [&] { return busy.received[0] == 10; }));
}

TEST(BackgroundProgress, ConnectsAndResendsWhileTheApplicationComputes) {
    CountedCompletion flushed;
    Node busy{with_background()};
    Node peer;
    peer.lose_incoming(1);
    Endpoint& endpoint = busy.connect(peer->address());
    ASSERT_EQ(busy.send(endpoint, 0), Status::kOk);
    peer.lose_incoming(0);
    ASSERT_TRUE(run_until({&peer}, [&] { return peer.received[0] == 1; }));

    peer.lose_incoming(1);
    ASSERT_EQ(busy.send(endpoint, 0), Status::kOk);
    ASSERT_EQ(endpoint.flush(&flushed), Status::kInProgress);
    const std::uint64_t sent = busy->stats().packets_sent;
    ASSERT_TRUE(run_until({}, [&] { return busy->stats().packets_sent > sent; }));  // a lost probe
    peer.lose_incoming(0);
    ASSERT_TRUE(run_until({&peer}, [&] { return endpoint.stats().unacknowledged == 0; }));
    EXPECT_EQ(peer.received[0], 2U);
    EXPECT_GT(busy->stats().resends, 0U);
    EXPECT_EQ(flushed.calls, 0);
    EXPECT_TRUE(run_until({&busy}, [&] { return flushed.calls == 1; }));
}

TEST(BackgroundProgress, KeepsAPeerAliveThatWaitsLongerThanItsTimeout) {
    Node busy{with_background()};
    Config config = loopback_config();
    config.peer_timeout = 500ms;
    Node sender{config};
    Endpoint& endpoint = sender.connect(busy->address());
    const auto end = std::chrono::steady_clock::now() + 2 * config.peer_timeout;
    ASSERT_TRUE(run_until({&sender}, [&] {
        while (sender.send(endpoint, 0) == Status::kOk) continue;
        return std::chrono::steady_clock::now() > end;
    }));
    EXPECT_LE(busy->stats().rx_spare_buffers_in_use, with_background().rx_spare_buffers);
    ASSERT_TRUE(stream(sender, endpoint, 0, 1, {&sender, &busy})) << endpoint.error().message();
    EXPECT_TRUE(run_until({&busy}, [&] { return busy.received[0] == sender.sent[0]; }));
}

TEST(BackgroundProgress, WakesASleeperForWhatItTookOffTheDevice) {
    Config config = with_background();
    config.idle_timeout = 0s;
    Node sleeper{config};
    Node sender;
    Endpoint& endpoint = sender.connect(sleeper->address());
    pollfd event{.fd = *sleeper->event_fd(), .events = POLLIN};
    for (std::uint32_t round = 1; round <= 3; ++round) {
        while (sleeper.progress_or_sleep(150ms)) continue;  // so that no timer can wake it
        ASSERT_TRUE(run_until({&sleeper}, [&] { return sleeper->arm() == Status::kOk; }));
        ASSERT_TRUE(hand_over(sender, endpoint, 1));
        EXPECT_EQ(poll(&event, 1, 20'000), 1);
        EXPECT_EQ(sleeper->arm(), Status::kBusy);
        ASSERT_TRUE(run_until({&sleeper}, [&] { return sleeper.received[0] == round; }));
    }
}

TEST(BackgroundProgress, LeavesAFailureForTheUsersCall) {
    Config config = with_background();
    config.peer_timeout = 20ms;
    const Node busy{config};
    const Node silent;
    const Endpoint& endpoint = busy.connect(silent->address());
    ASSERT_TRUE(run_until({}, [&] { return endpoint.status() == Status::kTimedOut; }));
    EXPECT_TRUE(busy.errors.empty());
    EXPECT_TRUE(run_until({&busy}, [&] { return busy.errors.size() == 1; }));
}

}  // namespace
}  // namespace uct_ud::test
