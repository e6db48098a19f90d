// Workers and stand-ins, with a real thread.
#include <poll.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

#include "iface/node.h"

namespace uct_ud::test {
namespace {

std::ptrdiff_t count_threads() {
    return std::ranges::distance(std::filesystem::directory_iterator{"/proc/self/task"});
}

/// An interface whose handler counts messages, under the worker's lock.
class Served final : public StandIn {
  public:
    Served(Worker& worker, bool background_progress) : worker_{worker} {
        Config config = loopback_config();
        config.background_progress = background_progress;
        iface = *worker.open_iface(config);
        const auto count = [](void* self, Message&) { ++static_cast<Served*>(self)->received; };
        const std::lock_guard lock{worker};
        iface->set_handler(Node::kHandler, count, this);
        iface->set_stand_in(this);
    }
    ~Served() {
        const std::lock_guard lock{worker_};
        iface.reset();
    }

    bool try_lock() noexcept override { return worker_.try_lock(); }
    void unlock() noexcept override { worker_.unlock(); }
    unsigned progress() noexcept override {
        if (closes) close_status.store(iface->close());
        return iface->progress();
    }

    std::atomic<int> received = 0;
    std::atomic<bool> closes = false;
    std::atomic<Status> close_status = Status::kOk;
    Iface::Ptr iface;

  private:
    Worker& worker_;
};

TEST(Workers, OneThreadRunsTheHandlersOfManyAbsentInterfaces) {
    const Worker::Ptr worker = *Worker::open();
    const std::ptrdiff_t threads = count_threads();
    std::deque<Served> all;
    Node sender;
    for (std::uint32_t i = 0; i < 8; ++i) {
        const Served& served = all.emplace_back(*worker, true);
        ASSERT_EQ(sender.send(sender.connect(served.iface->address()), i), Status::kOk);
    }
    EXPECT_EQ(count_threads(), threads);
    const auto has_one = [](const Served& served) { return served.received == 1; };
    EXPECT_TRUE(run_until({&sender}, [&] { return std::ranges::all_of(all, has_one); }));
}

TEST(Workers, NoHandlerRunsWhileTheApplicationHoldsTheLockYetPeersConnect) {
    const Worker::Ptr worker = *Worker::open();
    const Served served{*worker, true};
    Node sender;
    std::unique_lock lock{*worker};
    Endpoint& endpoint = sender.connect(served.iface->address());
    ASSERT_EQ(sender.send(endpoint, 0), Status::kOk);
    ASSERT_TRUE(
        run_until({&sender}, [&] { return served.iface->stats().rx_spare_buffers_in_use; }));
    EXPECT_EQ(served.received, 0);
    lock.unlock();
    EXPECT_TRUE(run_until({&sender}, [&] { return served.received == 1; }));
}

TEST(Workers, AnArmedSleeperHearsOfWhatTheStandInDid) {
    const Worker::Ptr worker = *Worker::open();
    const Served served{*worker, true};
    Node sender;
    pollfd event{.events = POLLIN};
    {
        const std::lock_guard lock{*worker};
        event.fd = *served.iface->event_fd();
        while (served.iface->arm() != Status::kOk) served.iface->progress();
        EXPECT_EQ(served.iface->progress(), 0U);  // which is no proof that nobody sleeps
    }
    ASSERT_EQ(sender.send(sender.connect(served.iface->address()), 0), Status::kOk);
    ASSERT_TRUE(run_until({&sender}, [&] { return served.received == 1; }));
    EXPECT_EQ(poll(&event, 1, 10'000), 1);
}

TEST(Workers, HandingOverStartsTheThreadEvenWithoutBackgroundProgress) {
    const Worker::Ptr worker = *Worker::open();
    const Served served{*worker, false};
    Node sender;
    ASSERT_EQ(sender.send(sender.connect(served.iface->address()), 0), Status::kOk);
    ASSERT_TRUE(run_until({&sender}, [&] { return sender->stats().handshake_retries >= 10; }));
    {
        const std::lock_guard lock{*worker};
        EXPECT_EQ(served.iface->stats().packets_received, 0U);
        ASSERT_EQ(served.iface->hand_over(), Status::kOk);
    }
    EXPECT_TRUE(run_until({&sender}, [&] { return served.received == 1; }));
    EXPECT_EQ(sender->hand_over(), Status::kInvalidState);
}

TEST(Workers, AStandInCannotCloseItsInterface) {
    const Worker::Ptr worker = *Worker::open();
    Served served{*worker, false};
    served.closes = true;
    {
        const std::lock_guard lock{*worker};
        ASSERT_EQ(served.iface->hand_over(), Status::kOk);
    }
    EXPECT_TRUE(run_until({}, [&] { return served.close_status == Status::kInvalidState; }));
}

TEST(Workers, TheLockExcludesOthersWhileOneThreadIsFavoured) {
    constexpr int kOwnTurns = 200'000;
    constexpr int kOtherTurns = 500;
    const Worker::Ptr worker = *Worker::open();
    int count = 0;
    const auto add = [&](int turns) {
        for (int i = 0; i < turns; ++i) {
            const std::lock_guard lock{*worker};
            ++count;
        }
    };
    add(1000);
    std::thread other{add, kOtherTurns};
    add(kOwnTurns);
    other.join();
    EXPECT_EQ(count, 1000 + kOwnTurns + kOtherTurns);
}

}  // namespace
}  // namespace uct_ud::test
