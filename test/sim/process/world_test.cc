// The simulated processes, tried on the native API.
#include "sim/process/world.h"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include <mutex>

#include "uct_ud/domain.h"

namespace uct_ud::sim {
namespace {

constexpr HandlerId kId = 3;

/// The least that an adapter is: an interface on a worker, a recursive lock and a stand-in.
class Program final : public StandIn {
  public:
    Program(World& world, bool stands_in, const Config& config = {})
        : process{world.add_process()} {
        process.call([&] {
            domain = *Domain::open();
            iface = *domain->open_iface(config, **Worker::open());
            iface->set_handler(kId, receive_);
            if (stands_in) iface->set_stand_in(this);
        });
        process.set_application(
            {.progress = [this] { return progress() > 0; },
             .arm = [this] { return iface->arm() == Status::kOk ? fd() : -1; }});
    }
    ~Program() {
        process.call([this] { iface.reset(); });
    }

    bool try_lock() noexcept override { return lock.try_lock(); }
    void unlock() noexcept override { lock.unlock(); }
    unsigned progress() noexcept override { return iface->progress(); }
    [[nodiscard]] int fd() const { return *iface->event_fd(); }

    Process& process;
    std::recursive_mutex lock;
    Domain::Ptr domain;
    Iface::Ptr iface;
    int received = 0;
    std::function<void()> on_message = [] {};

  private:
    std::function<void(Message&)> receive_ = [this](Message&) { ++received, on_message(); };
};

class Pair {
  public:
    explicit Pair(bool stands_in, std::uint64_t seed = 1)
        : world{seed}, client{world, false}, server{world, stands_in} {
        client.process.set_activity(Activity::kPolling);
        endpoint = client.process.call([&] { return *client.iface->connect(address()); });
        EXPECT_TRUE(net.run_until([&] { return endpoint->connected(); }, kSecond));
    }
    ~Pair() { EXPECT_EQ(net.violations(), std::vector<std::string>{}); }

    [[nodiscard]] Address address() const { return server.iface->address(); }
    void send() {
        EXPECT_EQ(client.process.call([&] { return endpoint->am_short(kId, {}); }), Status::kOk);
    }
    bool has_received(int count) {
        return net.run_until([&] { return server.received == count; }, kSecond);
    }

    World world;
    Network& net = world.network();
    Program client;
    Program server;
    Endpoint* endpoint = nullptr;
};

TEST(World, TheThreadRunsHandlersOnlyThroughAStandIn) {
    for (const bool stands_in : {false, true}) {
        Pair pair{stands_in};
        pair.server.on_message = [&] {
            EXPECT_EQ(pair.server.process.is_in_background(), stands_in);
        };
        pair.send();
        EXPECT_EQ(pair.has_received(1), stands_in);
        pair.server.process.set_activity(Activity::kPolling);
        EXPECT_TRUE(pair.has_received(1));
    }
}

TEST(World, TheThreadResendsForAnAbsentApplicationButNotForAStoppedOne) {
    Pair pair{true};
    pair.world.partition(pair.client.process, pair.server.process);
    pair.send();
    pair.client.process.set_activity(Activity::kStopped);
    pair.net.heal();
    EXPECT_FALSE(pair.has_received(1));
    pair.client.process.set_activity(Activity::kAbsent);
    EXPECT_TRUE(pair.has_received(1));
}

TEST(World, AnIdleSleeperAndItsThreadRestUntilAMessageComes) {
    Pair pair{false};
    Process& sleeper = pair.server.process;
    sleeper.set_activity(Activity::kSleeping);
    pair.net.run_for(2 * kSecond);
    const std::uint64_t before = sleeper.visits() + sleeper.wake_ups();
    pair.net.run_for(5 * kSecond);
    EXPECT_TRUE(sleeper.is_asleep());
    EXPECT_EQ(sleeper.visits() + sleeper.wake_ups(), before);
    pair.send();
    EXPECT_TRUE(pair.has_received(1));
}

// Without a thread, which would arm the device as well.
TEST(World, OnlyASleeperThatHasArmedIsWoken) {
    for (const bool arms : {true, false}) {
        World world;
        Program client{world, false};
        Program server{world, false, {.background_progress = false}};
        if (!arms) {
            server.process.set_application({.progress = [&] { return server.progress() > 0; },
                                            .arm = [&] { return server.fd(); }});
        }
        server.process.set_activity(Activity::kSleeping);
        Endpoint* endpoint =
            client.process.call([&] { return *client.iface->connect(server.iface->address()); });
        EXPECT_EQ(world.network().run_until([&] { return endpoint->connected(); }, kSecond), arms);
    }
}

TEST(World, ADescriptorStaysReadableAfterTheStandInHasDoneTheWork) {
    Pair pair{true};
    Program& server = pair.server;
    pair.net.run_for(2 * kSecond);
    ASSERT_EQ(server.process.call([&] { return server.iface->arm(); }), Status::kOk);
    pair.net.run_for(kSecond);
    EXPECT_FALSE(World::is_readable(server.fd()));
    pair.send();
    ASSERT_TRUE(pair.has_received(1));
    pair.net.run_for(kSecond);
    EXPECT_TRUE(World::is_readable(server.fd()));
}

TEST(World, ADeviceHasOneEventForEachArming) {
    Network net;
    Host& host = net.add_closed_host({.device = {.has_event_fd = true}});
    const std::unique_ptr<Device> device = host.open_datapath();
    const auto is_told_of_packet = [&] {
        net.deliver({.to = host.index(), .bytes = std::vector<std::byte>(16)});
        EXPECT_EQ(device->poll().count, 1U);
        return World::is_readable(device->event_fds()[0]);
    };
    EXPECT_FALSE(is_told_of_packet());
    EXPECT_EQ(device->arm(false), kNever);
    EXPECT_TRUE(is_told_of_packet());
    EXPECT_EQ(device->arm(false), kNever);
    EXPECT_FALSE(World::is_readable(device->event_fds()[0]));
}

TEST(World, AStandInIsLockedOutWhileTheApplicationBlocksWithTheLock) {
    Pair pair{true};
    pair.send();
    pair.server.process.call([&] {
        const std::lock_guard guard{pair.server.lock};
        const auto start = std::chrono::steady_clock::now();
        EXPECT_EQ(poll(nullptr, 0, 100), 0);
        EXPECT_EQ(std::chrono::steady_clock::now() - start, std::chrono::milliseconds{100});
    });
    EXPECT_EQ(pair.server.received, 0);
    EXPECT_TRUE(pair.has_received(1));
}

TEST(World, AStandInEndsAWaitOnAFutex) {
    Pair pair{true};
    std::uint32_t word = 0;
    pair.server.on_message = [&] { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); };
    pair.send();
    pair.server.process.call([&] {
        const timespec limit{.tv_sec = 5};
        EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &limit), 0);
        EXPECT_EQ(pair.server.received, 1);
        EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &limit), -1);
        EXPECT_EQ(errno, ETIMEDOUT);
    });
    EXPECT_GT(pair.net.now(), 5 * kSecond);
}

TEST(World, ACloseLingersWhileThePeerRuns) {
    Pair pair{false};
    pair.net.faults().loss = 0.3;
    pair.server.process.set_activity(Activity::kSleeping);
    for (int i = 0; i < 10; ++i) pair.send();
    pair.client.process.call([&] {
        pair.client.process.set_activity(Activity::kAbsent);
        EXPECT_EQ(pair.client.iface.release()->close(), Status::kOk);
    });
    EXPECT_EQ(pair.server.received, 10);
    EXPECT_TRUE(pair.client.process.devices().empty());
}

TEST(World, ADeviceSendsFromTheMemoryOfItsDomain) {
    Pair pair{true};
    Program& client = pair.client;
    const std::vector<std::byte> bytes(2000);
    MemoryRegion* region = *client.domain->register_memory(bytes);
    Device& device = *client.process.devices().at(0);
    device.options().read_delay = kMillisecond;
    Completion done;
    client.process.call([&] {
        const RegisteredBytes piece{bytes, region};
        EXPECT_EQ(pair.endpoint->am_zcopy(kId, {}, {&piece, 1}, &done), Status::kInProgress);
    });
    EXPECT_TRUE(device.holds(bytes));
    EXPECT_TRUE(pair.net.run_until([&] { return done.count == 0; }, kSecond));
    EXPECT_EQ(client.domain->deregister_memory(region), Status::kOk);
}

TEST(World, ASeedRepeatsItsRun) {
    const auto trace_of = [](std::uint64_t seed) {
        Pair pair{true, seed};
        pair.net.keep_trace(1000);
        pair.net.faults().loss = 0.2;
        pair.server.process.set_activity(Activity::kSleeping);
        for (int i = 0; i < 10; ++i) pair.send();
        EXPECT_TRUE(pair.has_received(10));
        return pair.net.trace();
    };
    EXPECT_EQ(trace_of(7), trace_of(7));
    EXPECT_NE(trace_of(7), trace_of(8));
}

}  // namespace
}  // namespace uct_ud::sim
