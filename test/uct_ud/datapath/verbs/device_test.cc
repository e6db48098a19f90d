// The datapath on a real device: TEST_VERBS_DEVICE, with TEST_VERBS_PEER_DEVICE as the other end.
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "bare_node.h"
#include "shmverbs_fixture.h"
#include "support/rig.h"

namespace uct_ud::verbs_test {
namespace {

Config config_of(const char* variable) {
    const char* device = std::getenv(variable);
    if (device == nullptr) throw std::runtime_error{std::string{"set "} + variable};
    return {.device = device, .rx_spare_buffers = 16, .tx_queue_depth = 16, .rx_queue_depth = 64};
}

class RealDevice : public testing::Test {
  protected:
    Texts await_texts(std::size_t count) {
        Texts texts;
        EXPECT_TRUE(eventually([&] {
            for (const std::string& text : b.receive()) texts.push_back(text);
            return texts.size() >= count;
        }));
        return texts;
    }

    BareNode a{config_of("TEST_VERBS_DEVICE")};
    BareNode b{config_of("TEST_VERBS_PEER_DEVICE")};
    Destination to_b = a.to(b);
};

TEST_F(RealDevice, TheMarkerFinishesAFullUnsignaledQueueAndIsSeenNowhere) {
    const std::uint32_t depth = a->info().tx_depth;
    for (std::uint32_t round = 1; round <= 10; ++round) {
        for (const std::string& text : numbers(depth)) a.send(to_b, text);
        a->signal_tail();
        ASSERT_TRUE(eventually([&] { return a.finished() == round * depth; }));
        ASSERT_EQ(await_texts(depth).size(), depth);
    }
    EXPECT_EQ(a.receive(), Texts{});
    EXPECT_EQ(a->error_count() + b->error_count(), 0U);
}

TEST_F(RealDevice, TheStatedLimitsAreReal) {
    const DatapathInfo& info = a->info();
    const std::string full(std::min(info.address.mtu, b.address().mtu), 'f');
    a.send(to_b, full);
    EXPECT_EQ(await_texts(1), Texts{full});
    const std::vector<Piece> pieces(info.max_pieces, a.piece("p"));
    a->post(std::array{Post{pieces.data(), info.max_pieces, 0, to_b}});
    EXPECT_EQ(await_texts(1), Texts{std::string(info.max_pieces, 'p')});
    if (info.max_inline == 0) return;
    std::string unregistered(info.max_inline, 'i');
    a->post_one({reinterpret_cast<std::uintptr_t>(unregistered.data()), info.max_inline},
                Post::kInline, to_b);
    EXPECT_EQ(await_texts(1), Texts{unregistered});
}

TEST_F(RealDevice, APacketWakesTheSleeper) {
    for (const std::string& text : numbers(3)) {
        const Nanos limit = b->arm(false);
        ASSERT_GT(limit, 0);
        a.send(to_b, text);
        if (limit == kNever) {
            pollfd channel{.fd = b->event_fds().back(), .events = POLLIN};
            EXPECT_EQ(poll(&channel, 1, 60'000), 1);
        }
        EXPECT_EQ(await_texts(1), Texts{text});
    }
}

TEST_F(RealDevice, HandlesForSilentHostsFailInTheBackground) {
    // Anywhere else, these addresses could be somebody's.
    if (std::getenv("TEST_IN_GUEST") == nullptr) GTEST_SKIP() << "needs the Soft-RoCE guest";
    DeviceAddress silent = b.address();
    for (silent.host[15] = 100; silent.host[15] < 120; ++silent.host[15]) {
        EXPECT_EQ(a->create_route(silent).status(), Status::kInProgress);
    }
    a.send(a.to(b), "meanwhile");
    EXPECT_EQ(await_texts(1), Texts{"meanwhile"});
    silent.host[15] = 100;
    EXPECT_TRUE(
        eventually([&] { return a->create_route(silent).status() == Status::kUnreachable; }));
}

TEST_F(RealDevice, TheQueuePairRecoversFromAFailedSend) {
    const Destination to_a = b.to(a);
    for (std::uint64_t round = 1; round <= 3; ++round) {
        Piece unreadable = a.piece("its key is wrong");
        unreadable.key ^= 0x5500;
        a->post_one(unreadable, Post::kSignaled, to_b);
        ASSERT_TRUE(eventually([&] { return a.finished() == 2 * round - 1; }));
        ASSERT_TRUE(eventually([&] { return !a->maintain() && a->arm(false) != 0; }));
        EXPECT_EQ(a->error_count(), round);
        a.send(to_b, "sends again", Post::kSignaled);
        EXPECT_EQ(await_texts(1), Texts{"sends again"});
        b.send(to_a, "receives again");
        EXPECT_TRUE(eventually([&] { return a.receive() == Texts{"receives again"}; }));
    }
}

constexpr uid_t kNobody = 65534;

/// These two return 0, or the number of the step that failed.
int open_as_plain_user() {
    Config config = config_of("TEST_VERBS_DEVICE");
    config.tx_buffers = 64;
    rlim_t needed = 0;
    for (const DeviceInfo& info : list_verbs_devices(config)) {
        if (info.name.starts_with(config.device)) needed = std::max(needed, info.locked_bytes);
    }
    const rlimit tight{64 << 10, needed};
    if (setrlimit(RLIMIT_MEMLOCK, &tight) != 0 || (getuid() == 0 && setuid(kNobody) != 0)) return 1;
    const auto refused = Iface::open(config);
    if (refused || !says(refused.error().message(), "(ulimit -l) is 64 KiB")) return 2;
    const rlimit enough{needed, needed};
    return setrlimit(RLIMIT_MEMLOCK, &enough) == 0 && Iface::open(config) ? 0 : 3;
}

int open_many_with_defaults() {
    const rlimit usual{8 << 20, 8 << 20};
    if (setrlimit(RLIMIT_MEMLOCK, &usual) != 0 || (getuid() == 0 && setuid(kNobody) != 0)) return 1;
    std::vector<Iface::Ptr> ifaces;
    std::vector<std::byte> buffer(2 << 20);
    for (int count = 1; count <= 4; ++count) {
        Result<Iface::Ptr> iface = Iface::open({.device = config_of("TEST_VERBS_DEVICE").device});
        if (!iface || (count == 2 && !(*iface)->register_memory(buffer))) return 1 + count;
        ifaces.push_back(*std::move(iface));
    }
    return 0;
}

void expect_success_in_child(int (*steps)()) {
    const pid_t child = fork();
    if (child == 0) _exit(steps());
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFEXITED(status));
    EXPECT_EQ(WEXITSTATUS(status), 0);
}

TEST(RealUser, WithoutPrivilegeOpensWithinTheLockedMemoryThatIsAskedFor) {
    expect_success_in_child(open_as_plain_user);
}

TEST(RealUser, WithTheUsualLimitOpensFourDefaultInterfacesAndRegistersBuffers) {
    expect_success_in_child(open_many_with_defaults);
}

TEST(RealLink, AStreamSurvivesItBeingDownForHalfThePeerTimeout) {
    // Anywhere else, taking an interface down would disturb the machine.
    if (std::getenv("TEST_IN_GUEST") == nullptr) GTEST_SKIP() << "needs the Soft-RoCE guest";
    constexpr Nanos kTimeout = 8 * kSecond;
    test::Rig net{test::Medium::kVerbs};
    net.config.peer_timeout = std::chrono::nanoseconds{kTimeout};
    test::Node& a = net.add();
    test::Node& b = net.add();
    test::Stream& out = net.establish(a, b);
    test::Stream& back = net.reverse(out);
    out.send(2000, 1000);
    back.send(2000, 1000);
    ASSERT_TRUE(net.wait([&] { return out.received() > 200; }));

    ASSERT_EQ(std::system("ip link set net0 down"), 0);
    net.run_for(kTimeout / 2);
    EXPECT_FALSE(out.is_delivered());
    // The kernel drops a link's routes and neighbours when it goes down.
    ASSERT_EQ(std::system("ip link set net0 up && ip route replace 10.77.0.2 dev net0 table 100 && "
                          "ip neigh replace 10.77.0.2 lladdr 02:00:00:00:00:02 dev net0 && "
                          "ip neigh replace 10.77.0.1 lladdr 02:00:00:00:00:01 dev net1"),
              0);

    EXPECT_TRUE(net.deliver(out, 120 * kSecond)) << out->dump();
    EXPECT_TRUE(net.deliver(back, 120 * kSecond));
    EXPECT_TRUE(a.failures.empty() && b.failures.empty());
}

TEST(RealLink, TwoCardsASideOutliveTheLossOfEither) {
    if (std::getenv("TEST_IN_GUEST") == nullptr) GTEST_SKIP() << "needs the Soft-RoCE guest";
    test::Rig net{test::Medium::kVerbs};
    net.config.device = "rxe0,rxe2";
    test::Node& a = net.add();
    net.config.device = "rxe1,rxe3";
    test::Node& b = net.add();
    test::Stream& out = net.establish(a, b);
    const test::Memory source = net.memory(a, 2 << 20);
    test::fill_pattern(source.bytes, 1);
    for (const std::string cable : {"net0", "net2"}) {
        const std::span target = net.buffer(source.bytes.size());
        b.on_offer = [&](Message&, Offer& offer) {
            EXPECT_EQ(offer.accept(target, net.done()), Status::kInProgress);
        };
        test::Done& finished = net.done();
        ASSERT_EQ(out->am_large(test::kTextId, {}, source, &finished), Status::kInProgress);
        ASSERT_TRUE(net.wait([&] {
            return target[100'000] == source.bytes[100'000] &&
                   target[100'001] == source.bytes[100'001];
        }));
        ASSERT_FALSE(finished.fired);
        const std::uint64_t moves = a->stats().link_moves;
        ASSERT_EQ(std::system(("tc qdisc add dev " + cable + " root netem loss 100%").c_str()), 0);
        EXPECT_EQ(net.wait(finished, 120 * kSecond), Status::kOk) << out->dump();
        EXPECT_TRUE(test::has_pattern(target, 1));
        EXPECT_TRUE(net.wait([&] { return a->stats().link_moves > moves; }));
        out.send(100, 1000);
        EXPECT_TRUE(net.deliver(out));
        const std::uint64_t before_return = a->stats().link_moves;
        ASSERT_EQ(std::system(("tc qdisc del dev " + cable + " root").c_str()), 0);
        EXPECT_TRUE(net.wait([&] { return a->stats().link_moves > before_return; }));
    }
    EXPECT_TRUE(a.failures.empty() && b.failures.empty());
}

}  // namespace
}  // namespace uct_ud::verbs_test
