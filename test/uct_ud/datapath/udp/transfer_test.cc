// Datagrams through real sockets on loopback.
#include <netinet/in.h>
#include <sys/socket.h>

#include <deque>
#include <random>

#include "datapath/checks.h"
#include "datapath/port.h"
#include "uct_ud/datapath/udp/error_queue.h"
#include "uct_ud/datapath/udp/local_network.h"

namespace {

/// What the next sending calls fail with; 0 lets one through, but only its first message.
std::deque<int> failures;
/// Messages handed to the kernel; a train is one.
int kernel_messages = 0;

int next_failure() {
    errno = failures.front();
    failures.pop_front();
    return errno;
}

}  // namespace

extern "C" {
decltype(sendto) __real_sendto;
decltype(sendmmsg) __real_sendmmsg;

ssize_t __wrap_sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
                      socklen_t length) {
    if (!failures.empty() && next_failure() != 0) return -1;
    ++kernel_messages;
    return __real_sendto(fd, data, size, flags, to, length);
}

int __wrap_sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
    if (!failures.empty()) {
        if (next_failure() != 0) return -1;
        count = 1;
    }
    const int sent = __real_sendmmsg(fd, messages, count, flags);
    kernel_messages += std::max(sent, 0);
    return sent;
}
}

namespace uct_ud::test {
namespace {

using Sizes = std::vector<std::size_t>;

int get_option(const Port& port, int level, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(port.fd(), level, name, &value, &size);
    return value;
}

class Udp : public testing::Test {
  protected:
    Udp() {
        a.aim_at(b);
        failures.clear();
        kernel_messages = 0;
    }

    void expect_carried(const Sizes& sizes) {
        const Strings sent = datagrams(sizes);
        a.send(sent);
        EXPECT_EQ(a->reap(), sent.size());
        EXPECT_TRUE(b.receive(sent.size()) == sent) << testing::PrintToString(sizes);
    }

    Port a;
    Port b;
};

TEST_F(Udp, APostHasFinishedWhenTheCallReturns) {
    EXPECT_EQ(b->poll().count, 0U);
    a.send_one("hello");
    a->signal_tail();
    EXPECT_EQ(a->reap(), 1U);
    EXPECT_EQ(a->reap(), 0U);
    EXPECT_EQ(b.receive(1), Strings{"hello"});
    EXPECT_FALSE(a->maintain());
}

TEST_F(Udp, AnyMixOfSizesArrivesIntactWithOffloadOnEitherSide) {
    std::mt19937 random{1};
    for (const char* device : {"127.0.0.1", "[::1]"}) {
        if (device[0] == '[' && !has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
        for (unsigned offload = 0; offload < 4; ++offload) {
            Config config = udp_config(device);
            config.udp_offload = (offload & 1U) != 0;
            Port from{config};
            config.udp_offload = (offload & 2U) != 0;
            const Port to{config};
            from.aim_at(to);
            for (int round = 0; round < 20; ++round) {
                const Sizes choices{1 + random() % 20, 1 + random() % 1500, 1 + random() % 1500};
                Sizes sizes(1 + random() % kMaxPostBatch, choices[1]);
                for (std::size_t& size : sizes) {
                    if (random() % 6 == 0) size = choices[random() % 3];
                }
                from.send(datagrams(sizes));
                ASSERT_EQ(from->reap(), sizes.size());
                ASSERT_TRUE(to.receive(sizes.size()) == datagrams(sizes)) << offload << round;
            }
            EXPECT_EQ(from->error_count() + to->error_count(), 0U);
            EXPECT_EQ(from.logged, Strings{});
        }
    }
}

TEST_F(Udp, TrainsAreAsLongAsTheKernelAllows) {
    const std::vector<std::pair<Sizes, int>> cases{
        {Sizes(44, 1472), 1}, {Sizes(64, 1472), 2}, {Sizes(64, 1021), 1}, {Sizes(64, 1), 1},
        {Sizes(8, 8192), 2},  {{9, 9, 5}, 1},       {{9, 5, 5}, 2},       {{5, 9, 9}, 2}};
    for (const auto& [sizes, trains] : cases) {
        kernel_messages = 0;
        expect_carried(sizes);
        EXPECT_EQ(kernel_messages, trains) << testing::PrintToString(sizes);
    }
}

TEST_F(Udp, ATrainHasOneDestination) {
    const Port same_host;
    const Port other_host{udp_config(("127.0.0.2:" + std::to_string(b.address().port)).c_str())};
    const Destination to_b = a.destination;
    a.aim_at(other_host);
    const std::string_view text = "aabbccdd";  // the pieces touch
    const std::array pieces{piece_of(text.substr(0, 2)), piece_of(text.substr(2, 2)),
                            piece_of(text.substr(4, 2)), piece_of(text.substr(6, 2))};
    const std::array<Post, 4> posts{{{&pieces[0], 1, 0, a.destination},
                                     {&pieces[1], 1, 0, to_b},
                                     {&pieces[2], 1, 0, to_b},
                                     {&pieces[3], 1, 0, {to_b.route, same_host.address().port}}}};
    a->post(posts);
    EXPECT_EQ(other_host.receive(1), Strings{"aa"});
    EXPECT_EQ(b.receive(2), (Strings{"bb", "cc"}));
    EXPECT_EQ(same_host.receive(1), Strings{"dd"});
}

TEST_F(Udp, AFullBatchOfTheMostPiecesFits) {
    const std::string_view text = "a-b-c-d-e";
    std::vector<Piece> pieces;
    for (std::size_t i = 0; i < kMaxPieces; ++i) pieces.push_back(piece_of(text.substr(2 * i, 1)));
    a->post(std::vector<Post>(kMaxPostBatch, {pieces.data(), kMaxPieces, 0, a.destination}));
    EXPECT_EQ(b.receive(kMaxPostBatch), Strings(kMaxPostBatch, "abcde"));
}

TEST_F(Udp, ATrainThatTheKernelRefusesGoesAgainWithoutOffload) {
    const int on = 1;  // the kernel will not segment without checksums
    ASSERT_EQ(setsockopt(a.fd(), SOL_SOCKET, SO_NO_CHECK, &on, sizeof on), 0);
    expect_carried(Sizes(10, 100));
    expect_carried(Sizes(10, 100));
    EXPECT_EQ(kernel_messages, 20);
    EXPECT_EQ(a->error_count(), 0U);
    ASSERT_EQ(a.logged.size(), 1U);
    EXPECT_TRUE(mentions(a.logged[0], {"no segmentation offload to 127.0.0.1"}));
}

TEST_F(Udp, ADatagramTooLargeForTheLinkIsLostAloneAndTrainsGoOn) {
    EXPECT_EQ(get_option(a, IPPROTO_IP, IP_MTU_DISCOVER), IP_PMTUDISC_PROBE);
    if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
    Port from{udp_config("::1")};
    const Port to{udp_config("::1")};
    from.aim_at(to);
    const int link_mtu = 1280;
    ASSERT_EQ(setsockopt(from.fd(), IPPROTO_IPV6, IPV6_MTU, &link_mtu, sizeof link_mtu), 0);
    const Strings sent = datagrams({2000, 2000, 1000});
    from.send(sent);
    EXPECT_TRUE(to.receive(1) == Strings{sent.back()});
    EXPECT_EQ(from->error_count(), 2U);
    EXPECT_EQ(from.logged, Strings{});
    kernel_messages = 0;
    from.send(datagrams(Sizes(5, 1000)));
    EXPECT_EQ(kernel_messages, 1);
}

TEST_F(Udp, ARefusedDatagramIsCountedAndHoldsNoOtherBack) {
    failures = {0, EPERM, 0, EPERM};
    a.send({"a", "bb", "cc", "ddd"});
    a.send_one("lost");
    a.send_one("e");
    EXPECT_EQ(b.receive(3), (Strings{"a", "ddd", "e"}));
    EXPECT_EQ(a->reap(), 6U);
    EXPECT_EQ(a->error_count(), 3U);
    ASSERT_EQ(a.logged.size(), 1U);
    EXPECT_TRUE(mentions(a.logged[0], {"127.0.0.1", "not permitted", "firewall"}));
}

TEST_F(Udp, AFullSendBufferDelaysPostsAndKeepsTheirOrder) {
    Config config = udp_config();
    config.tx_queue_depth = 4;
    Port from{config};
    from.aim_at(b);
    for (int round = 0; round < 5; ++round) {
        failures = {0, EAGAIN, EAGAIN, EAGAIN};
        from.send({"a", "bb", "ccc"});
        from.send_one("d");
        EXPECT_EQ(from->reap(), 1U);
        const Nanos sleep = from->arm(true);
        EXPECT_TRUE(sleep > 0 && sleep < kSecond);
        EXPECT_EQ(from->reap(), 3U);
        EXPECT_EQ(b.receive(4), (Strings{"a", "bb", "ccc", "d"}));
    }
    failures = {EAGAIN};
    from.send_one("e");
    from.send({"f"});
    EXPECT_EQ(from->poll().count, 0U);
    EXPECT_EQ(b.receive(2), (Strings{"e", "f"}));
    EXPECT_EQ(from->error_count(), 0U);
}

TEST_F(Udp, DatagramsOverTheMtuAreCountedAndDropped) {
    for (const bool offload : {false, true}) {
        Config config = udp_config();
        config.mtu = 300;
        config.udp_offload = offload;
        const Port small{config};
        a.aim_at(small);
        const Strings sent = datagrams({301, 300});
        for (const std::string& bytes : sent) a.send_one(bytes);
        a.send_one("");
        EXPECT_TRUE(small.receive(2) == (Strings{sent[1], ""}));
        EXPECT_EQ(small->error_count(), 1U);
    }
}

TEST_F(Udp, APollSaysWhetherMoreIsWaiting) {
    for (int i = 0; i < 20; ++i) a.send_one("x");
    ASSERT_TRUE(b.wait());
    ReceivedBatch batch = b->poll();
    EXPECT_EQ(batch.drained, batch.count < 16);
    EXPECT_EQ(b.receive(20 - batch.count).size(), 20 - batch.count);
    EXPECT_TRUE(b->poll().drained);
}

TEST_F(Udp, ASpinningCallerGetsTheFirstPacketAtOnceAndThenTheRest) {
    for (int i = 0; i < 5; ++i) EXPECT_EQ(b->poll().count, 0U);
    for (const char* text : {"a", "b", "c"}) a.send_one(text);
    ASSERT_TRUE(b.wait());
    const ReceivedBatch first = b->poll();
    ASSERT_EQ(first.count, 1U);
    EXPECT_EQ(first.packets->length, 1U);
    EXPECT_FALSE(first.drained);
    EXPECT_EQ(b.receive(2), (Strings{"b", "c"}));
}

TEST_F(Udp, ArmingRefusesWhileThereIsNews) {
    EXPECT_EQ(a->arm(true), kNever);
    a.send_one("x");
    EXPECT_EQ(a->arm(true), 0);
    EXPECT_EQ(a->arm(false), kNever);
    ASSERT_TRUE(b.wait());
    EXPECT_EQ(b->arm(false), 0);
    EXPECT_EQ(b->poll().count, 1U);
    EXPECT_EQ(b->arm(false), kNever);
}

TEST_F(Udp, TheSocketHoldsAsManyFullDatagramsAsItClaims) {
    for (const std::uint32_t mtu : {256U, 1472U, 1536U, 4096U, 8192U}) {
        Config config = udp_config();
        config.mtu = mtu;
        const Port idle{config};
        a.aim_at(idle);
        const std::uint32_t depth = idle->info().rx_depth;
        ASSERT_GE(depth, 4U);
        for (std::uint32_t i = 0; i < depth; ++i) a.send_one(std::string(mtu, 'x'));
        EXPECT_EQ(idle.receive(depth).size(), depth) << mtu;
    }
}

TEST_F(Udp, TheSocketHoldsNoMoreTinyDatagramsThanItClaims) {
    Config config = udp_config();
    config.rx_queue_depth = 64;
    const Port idle{config};
    a.aim_at(idle);
    const std::uint32_t capacity = idle->info().rx_capacity;
    for (std::uint32_t i = 0; i < 2 * capacity; ++i) a.send_one("x");
    std::uint32_t held = 0;
    while (const std::uint32_t count = idle->poll().count) held += count;
    EXPECT_GT(held, idle->info().rx_depth);
    EXPECT_LE(held, capacity);
}

TEST_F(Udp, TheTrafficClassBecomesTheTosByteWithoutItsEcnBits) {
    EXPECT_EQ(get_option(a, IPPROTO_IP, IP_TOS), 0);
    Config config = udp_config();
    config.traffic_class = 0x6a;
    EXPECT_EQ(get_option(Port{config}, IPPROTO_IP, IP_TOS), 0x68);
    if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
    config.device = "::1";
    EXPECT_EQ(get_option(Port{config}, IPPROTO_IPV6, IPV6_TCLASS), 0x68);
}

TEST(UdpReports, ARefusalIsForgottenLongBeforeItsStampWraps) {
    Port from;
    from.aim_at(Port{});
    from.send_one("unheard");
    udp::ErrorQueue reports;
    pollfd input{from.fd()};
    ASSERT_EQ(poll(&input, 1, 10'000), 1);
    ASSERT_TRUE(reports.read(from.fd(), true));
    EXPECT_EQ(reports.refusals(udp::coarse_time()).size(), 1U);
    EXPECT_TRUE(reports.refusals(udp::coarse_time() + 60 * kSecond).empty());
}

}  // namespace
}  // namespace uct_ud::test
