// What goes on while a program stays out of the provider, and how a program sleeps.
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "node.h"

namespace fabric_test {
namespace {

using Progress = Pair;

TEST_F(Progress, MessagesOfEverySizeArriveWhileTheSenderMakesNoCall) {
    for (const std::size_t size : {100U, 24'000U, 65'536U, 65'537U, 3'000'000U}) {
        for (const bool expected : {true, false}) {
            Node sleeper;  // A new connection has a small window.
            Bytes sent = pattern(size), received(size);
            if (expected) b.receive(received, 1);
            sleeper.send(sleeper.insert(b), sent, 1);
            if (!expected) {
                Network{&b}.await_unexpected(b, 1);
                b.receive(received, 1);
            }
            EXPECT_EQ(Network{&b}.next(b).len, size);
            EXPECT_TRUE(received == sent);
        }
    }
}

TEST_F(Progress, ABacklogOfSendsArrivesWhileTheSenderMakesNoCall) {
    constexpr std::size_t kCount = 5000;
    Bytes sent = pattern(kSmall);
    for (std::size_t tag = 1; tag <= kCount; ++tag) a.send(to_b, sent, tag);
    EXPECT_EQ(Network{&b}.await_unexpected(b, kCount).len, kSmall);
}

TEST(ManyUnmatchedMessages, DoNotHoldUpALaterOne) {
    constexpr std::size_t kCount = 1000;
    const Setting few_offers{"UCTUD_MAX_OFFERS", "64"};
    Node a, b;
    const Network net{&a, &b};
    const fi_addr_t to_b = a.insert(b);
    Bytes sent(kLarge), nothing;
    for (std::size_t i = 0; i < kCount; ++i) a.send(to_b, sent, 1);
    net.exchange(a, b);
    for (std::size_t i = 0; i < kCount; ++i) b.receive(nothing, 1);
    net.run_until([&] { return a.events.size() == kCount && b.events.size() == kCount; });
}

constexpr std::size_t kFarTooMuch = std::size_t{64} << 20U;

/// Repeats `inject`, which takes `size` bytes at the peer, until that stops it.
void flood(Node& from, fi_addr_t to, std::size_t size, const std::function<ssize_t()>& inject) {
    // A full window also refuses a send, but not once a read has come back through it.
    const auto is_stopped = [&] {
        if (inject() == 0) return false;
        Network{&from}.run_until(
            [&] { return fi_read(from.ep, nullptr, 0, nullptr, to, 0, 99, &from) == 0; });
        Network{&from}.next(from);
        return inject() == -FI_EAGAIN;
    };
    for (std::size_t bytes = 0; !is_stopped(); bytes += size) ASSERT_LT(bytes, kFarTooMuch);
}

TEST_F(Progress, AReceiverThatStaysAwayStopsItsSenderUntilItIsBack) {
    const Bytes sent = pattern(960);
    for (const fi_progress mode : {FI_PROGRESS_MANUAL, FI_PROGRESS_AUTO}) {
        Node away{{.edit_hints = [=](fi_info& h) { h.domain_attr->data_progress = mode; },
                   .wait = FI_WAIT_FD}};
        pollfd descriptor{.events = POLLIN};
        check(fi_control(&away.cq->fid, FI_GETWAIT, &descriptor.fd));
        Node sender;
        const fi_addr_t to = sender.insert(away);
        const auto inject = [&] { return fi_tinject(sender.ep, sent.data(), sent.size(), to, 1); };
        flood(sender, to, sent.size(), inject);
        EXPECT_EQ(poll(&descriptor, 1, 30'000), 1) << "it may be waiting for a later message";
        Network{&sender, &away}.run_until([&] { return inject() == 0; });
    }
}

TEST_F(Progress, AReceiverThatStaysAwayStopsWritesThatMakeEntries) {
    const Window window{b, Bytes(8), 1};
    const auto inject = [&] { return fi_inject_writedata(a.ep, nullptr, 0, 5, to_b, 0, 1); };
    flood(a, to_b, 2 * sizeof(fi_cq_tagged_entry), inject);
    Network{&a}.run_until([&] { return fi_cq_read(b.cq, nullptr, 0), inject() == 0; });
}

TEST_F(Progress, AReceiverThatSleepsGetsAMessageFromBehindAFlood) {
    const Bytes sent = pattern(960);
    Node sleeper{{.wait = FI_WAIT_UNSPEC}};
    Bytes last(sent.size());
    sleeper.receive(last, 2);
    const std::jthread reader{[&] {
        fi_cq_tagged_entry entry{};
        EXPECT_EQ(fi_cq_sread(sleeper.cq, &entry, 1, nullptr, 60'000), 1);
    }};
    const fi_addr_t to = a.insert(sleeper);
    for (int left = 20'000; left >= 0; --left) {
        Network{}.run_until(
            [&] { return fi_tinject(a.ep, sent.data(), sent.size(), to, left == 0 ? 2 : 1) == 0; });
    }
}

TEST(Domain, EndpointsOfOneDomainShareAThread) {
    const auto threads = [] {
        return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
    };
    const Node node;
    const auto before = threads();
    fid_ep* ep = nullptr;
    check(fi_endpoint(node.domain, node.info.get(), &ep, nullptr));
    check(fi_ep_bind(ep, &node.av->fid, 0));
    check(fi_ep_bind(ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
    check(fi_enable(ep));
    EXPECT_LE(threads(), before);
    check(fi_close(&ep->fid));
}

TEST(AutomaticProgress, IsGrantedAndOverridesTheSetting) {
    const WithoutThreads setting;
    Node a;
    Node b{{.edit_hints = [](fi_info& h) { h.domain_attr->data_progress = FI_PROGRESS_AUTO; }}};
    EXPECT_EQ(b.info->domain_attr->data_progress, FI_PROGRESS_AUTO);
    Bytes sent;
    a.send(a.insert(b), sent, 1, FI_DELIVERY_COMPLETE);
    EXPECT_EQ(Network{&a}.next(a).err, 0);
}

TEST(Sleeping, AnIdleBlockingReadDoesNotKeepWakingUp) {
    Node waiter{{.wait = FI_WAIT_UNSPEC}};
    const auto sleeps = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_nvcsw;
    };
    fi_cq_tagged_entry entry{};
    const long before = sleeps();
    EXPECT_EQ(fi_cq_sread(waiter.cq, &entry, 1, nullptr, 500), -FI_EAGAIN);
    // Going to sleep takes a few, in both threads. Naps of 4 ms would make 125.
    EXPECT_LT(sleeps() - before, 20);
}

TEST(Sleeping, ASignalEndsABlockingRead) {
    Node waiter{{.wait = FI_WAIT_UNSPEC}};
    const auto before = std::signal(SIGUSR1, [](int) {});
    std::atomic<ssize_t> result{0};
    std::thread reader{[&] {
        fi_cq_tagged_entry entry{};
        result = fi_cq_sread(waiter.cq, &entry, 1, nullptr, -1);
    }};
    EXPECT_NO_THROW(Network{}.run_until([&] {
        pthread_kill(reader.native_handle(), SIGUSR1);
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
        return result != 0;
    }));
    check(fi_cq_signal(waiter.cq));
    reader.join();
    EXPECT_EQ(result, -FI_EAGAIN);
    static_cast<void>(std::signal(SIGUSR1, before));
}

TEST(Sleeping, GoesOnAfterAPollOfAnotherThreadEvenWithoutBackgroundProgress) {
    const WithoutThreads setting;
    Node sender, waiter{{.wait = FI_WAIT_FD}};
    pollfd descriptor{.events = POLLIN};
    fid* queue = &waiter.cq->fid;
    check(fi_control(queue, FI_GETWAIT, &descriptor.fd));
    Bytes sent, received;
    waiter.receive(received, 1);
    check(fi_trywait(waiter.fabric, &queue, 1));
    waiter.poll();
    sender.send(sender.insert(waiter), sent, 1);
    Network{&sender}.run_until([&] { return poll(&descriptor, 1, 1) == 1; });
}

TEST(Sleeping, ADescriptorIsReadableFromAnEntryUntilTheNextTrywait) {
    for (const char* thread : {"on", "off"}) {
        const Setting setting{"UCTUD_BACKGROUND_PROGRESS", thread};
        Node sender, waiter{{.wait = FI_WAIT_FD}};
        pollfd descriptor{.events = POLLIN};
        fid* queue = &waiter.cq->fid;
        check(fi_control(queue, FI_GETWAIT, &descriptor.fd));
        Bytes sent = pattern(kSmall), received(kSmall);
        for (int round = 0; round < 3; ++round) {
            waiter.receive(received, 1);
            ASSERT_EQ(fi_trywait(waiter.fabric, &queue, 1), 0);
            EXPECT_EQ(poll(&descriptor, 1, 0), 0);
            sender.send(sender.insert(waiter), sent, 1, FI_DELIVERY_COMPLETE);
            EXPECT_EQ(Network{&sender}.next(sender).err, 0);
            ASSERT_EQ(poll(&descriptor, 1, 30'000), 1);
            EXPECT_EQ(fi_trywait(waiter.fabric, &queue, 1), -FI_EAGAIN);
            fi_cq_tagged_entry entry{};
            EXPECT_EQ(fi_cq_read(waiter.cq, &entry, 1), 1);
        }
        EXPECT_EQ(fi_control(&sender.cq->fid, FI_GETWAIT, &descriptor.fd), -FI_ENODATA);
    }
}

TEST_F(Progress, AForkedChildCanCloseWhatItInheritedWithoutHarm) {
    net.exchange(a, b);
    const pid_t child = fork();
    if (child == 0) {
        _exit(fi_close(&a.ep->fid) | fi_close(&a.av->fid) | fi_close(&a.cq->fid) |
              fi_close(&a.domain->fid));
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    net.exchange(a, b);
}

}  // namespace
}  // namespace fabric_test
