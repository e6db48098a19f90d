// The sockets of further paths.
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>
#include <set>
#include <thread>

#include "datapath/checks.h"
#include "datapath/port.h"
#include "datapath/udp/hosts.h"
#include "uct_ud/datapath/udp/routes.h"

namespace uct_ud::test {
namespace {

int option_of(int fd, int level, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(fd, level, name, &value, &size);
    return value;
}

/// The descriptor that the next socket will get.
int next_descriptor() { return FileDescriptor{open("/", O_PATH | O_CLOEXEC)}.get(); }

struct Pair {
    explicit Pair(const Config& config = udp_config("10.0.0.1"), const char* there = "10.0.0.2") {
        TestHost::join({ours, "eth0", "10.0.0.1/24 fd00::1/64"},
                       {theirs, "eth0", "10.0.0.2/24 fd00::2/64"});
        from = ours.call([&] { return std::make_unique<Port>(config); });
        Config unmerged = udp_config(there);
        unmerged.udp_offload = false;
        to = theirs.call([&] { return std::make_unique<Port>(unmerged); });
        from->aim_at(*to);
        first = from->destination;
    }

    /// Has no route if the path cannot be made.
    [[nodiscard]] Destination by(std::uint32_t path, Destination host) const {
        const auto route = ours.call([&] { return (*from)->create_path(host.route, path); });
        return {route ? *route : nullptr, host.port};
    }

    /// Reads the next datagram, and returns its source port.
    [[nodiscard]] std::uint16_t receive(const std::string& expected) const {
        EXPECT_TRUE(to->wait());
        std::string bytes(2048, '\0');
        udp::SocketAddress source;
        socklen_t size = sizeof source;
        const ssize_t length =
            recvfrom(to->fd(), bytes.data(), bytes.size(), 0, source.get(), &size);
        EXPECT_EQ(bytes.substr(0, static_cast<std::size_t>(length)), expected);
        return source.port();
    }

    TestHost ours;
    TestHost theirs;
    std::unique_ptr<Port> from;
    std::unique_ptr<Port> to;
    Destination first;
};

using UdpPaths = HostsTest;

TEST_F(UdpPaths, EachHasItsOwnPortAndABatchMayMixThem) {
    const TemporaryFolder folder;
    for (const auto& [here, there] : {std::pair{"10.0.0.1", "10.0.0.2"}, {"fd00::1", "fd00::2"}}) {
        Config config = udp_config(here);
        config.pcap = folder / here;
        const Pair pair{config, there};
        ASSERT_EQ((*pair.from)->count_paths(pair.first.route), udp::kPaths);
        const Piece piece = piece_of("same size");
        std::vector<Post> posts;
        for (std::uint32_t path = 0; path < udp::kPaths; ++path) {
            const Destination way = path == 0 ? pair.first : pair.by(path, pair.first);
            ASSERT_NE(way.route, nullptr);
            posts.insert(posts.end(), 2, {&piece, 1, 0, way});
        }
        (*pair.from)->post(posts);
        EXPECT_EQ((*pair.from)->reap(), posts.size());
        std::multiset<std::uint16_t> ports;
        while (ports.size() < posts.size()) ports.insert(pair.receive("same size"));
        EXPECT_TRUE(ports.contains(static_cast<std::uint16_t>(pair.from->address().port)));
        for (const std::uint16_t port : ports) EXPECT_EQ(ports.count(port), 2U);
    }
}

TEST_F(UdpPaths, ASocketIsLikeTheMainOneButReceivesNothingAndServesEveryHost) {
    Config config = udp_config("10.0.0.1");
    config.traffic_class = 0x28;
    const Pair pair{config};
    const int fd = pair.ours.call(next_descriptor);
    pair.from->destination = pair.by(1, pair.first);
    for (const auto& [level, name] : {std::pair<int, int>{IPPROTO_IP, IP_TOS},
                                      {IPPROTO_IP, IP_MTU_DISCOVER},
                                      {SOL_SOCKET, SO_SNDBUF}}) {
        EXPECT_EQ(option_of(fd, level, name), option_of(pair.from->fd(), level, name)) << name;
    }
    EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);

    pair.from->send_one("out");
    pair.to->aim_at(*pair.from);
    const std::uint32_t main_port = std::exchange(pair.to->destination.port, pair.receive("out"));
    pair.to->send_one("astray");
    pair.to->destination.port = main_port;
    pair.to->send_one("back");
    EXPECT_EQ(pair.from->receive(1), Strings{"back"});
    EXPECT_EQ(recv(fd, nullptr, 0, 0), -1);

    DeviceAddress other = pair.to->address();
    other.host[15] = 3;
    const int unused = pair.ours.call(next_descriptor);
    EXPECT_NE(pair.by(1, {*(*pair.from)->create_route(other)}).route, nullptr);
    EXPECT_EQ(pair.ours.call(next_descriptor), unused);
}

TEST_F(UdpPaths, ThereIsOneToThisHostAndOneFromNamedPorts) {
    for (const char* device : {"10.0.0.1:7000", ":7000-7099"}) {
        const Pair pair{udp_config(device)};
        EXPECT_EQ((*pair.from)->count_paths(pair.first.route), 1U);
        EXPECT_EQ(pair.by(1, pair.first).route, nullptr);
    }
    const Pair pair;
    pair.from->aim_at(*pair.from);
    EXPECT_EQ((*pair.from)->count_paths(pair.from->destination.route), 1U);
}

TEST_F(UdpPaths, NoneIsOpenedInAnotherNamespace) {
    const Pair pair;
    if (option_of(pair.from->fd(), SOL_SOCKET, SO_NETNS_COOKIE); errno == ENOPROTOOPT) {
        GTEST_SKIP() << "this kernel does not tell a socket's namespace";
    }
    pair.theirs.run("ip address add 10.0.0.1/32 dev lo");
    EXPECT_FALSE(pair.theirs.call([&] { return (*pair.from)->create_path(pair.first.route, 1); }));
    EXPECT_NE(pair.by(1, pair.first).route, nullptr);
}

TEST_F(UdpPaths, TheyLeaveMostDescriptorsToTheApplication) {
    const Pair pair;
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit low{128, usual.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
    std::vector<FileDescriptor> files;
    while (next_descriptor() < 64) files.emplace_back(open("/", O_PATH | O_CLOEXEC));
    EXPECT_EQ(pair.by(1, pair.first).route, nullptr);
    files.clear();
    std::uint32_t further = 0;
    while (pair.by(further + 1, pair.first).route != nullptr) ++further;
    EXPECT_EQ(further, 128U / 8);
    setrlimit(RLIMIT_NOFILE, &usual);
}

TEST_F(UdpPaths, TheyLeaveAThirdOfTheHostsPortsToOthers) {
    const Pair pair;
    pair.ours.run("echo 21000 21029 >/proc/sys/net/ipv4/ip_local_port_range");
    std::uint32_t further = 0;
    for (std::uint32_t path = 1; path < udp::kPaths; ++path)
        further += pair.by(path, pair.first).route != nullptr ? 1U : 0U;
    EXPECT_GE(further, 10U);
    std::vector<std::unique_ptr<Port>> others(10);
    for (auto& other : others)
        other = pair.ours.call([] { return std::make_unique<Port>(udp_config("10.0.0.1")); });
}

TEST_F(UdpPaths, AForkedChildCanLetGoOfThem) {
    const TemporaryFolder folder;
    Config config = udp_config("10.0.0.1");
    config.pcap = folder / "capture";
    const Pair pair{config};
    const int fd = pair.ours.call(next_descriptor);
    pair.from->destination = pair.by(1, pair.first);
    const pid_t child = fork();
    if (child == 0) {
        const bool was_open = option_of(fd, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM;
        (*pair.from)->close_inherited();
        _exit(was_open && fcntl(fd, F_GETFD) < 0 ? 0 : 1);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    pair.from->send_one("the parent goes on");
    EXPECT_NE(pair.receive("the parent goes on"), pair.from->address().port);
}

TEST_F(UdpPaths, ASocketThatCouldNotBeReplacedComesBack) {
    Config config = udp_config("10.0.0.1");
    config.tx_queue_depth = 64;
    const Pair pair{config};
    const Destination to_healthy = pair.by(1, pair.first);
    const auto port_of_path = [&] {
        pair.from->destination = to_healthy;
        pair.ours.call([&] { pair.from->send_one("which"); });
        return pair.receive("which");
    };
    pair.ours.run("echo 21000 21000 >/proc/sys/net/ipv4/ip_local_port_range");
    const auto takes_the_port =
        pair.ours.call([] { return std::make_unique<Port>(udp_config("10.0.0.1:21000")); });
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
    for (DeviceAddress dark = pair.to->address(); port_of_path() != pair.from->address().port;) {
        ASSERT_LT(++dark.host[15], 200);
        pair.from->destination = pair.by(1, {*(*pair.from)->create_route(dark), 7000});
        pair.ours.call([&] { pair.from->send(Strings(32, std::string(1400, 'x'))); });
        static_cast<void>((*pair.from)->reap());
    }
    pair.ours.run("echo 21000 22000 >/proc/sys/net/ipv4/ip_local_port_range");
    while (port_of_path() == pair.from->address().port) {
        ASSERT_LT(std::chrono::steady_clock::now(), deadline);
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
}

TEST_F(UdpPaths, ADarkHostHoldsNoOtherBackOnAPathThatTheyShare) {
    Config config = udp_config("10.0.0.1");
    config.tx_queue_depth = 64;
    for (const bool was_heard : {false, true}) {
        const Pair pair{config};
        pair.ours.run(
            "ip link set eth0 address 02:00:00:00:00:01; "
            "echo 100000 >/proc/sys/net/ipv4/neigh/eth0/retrans_time_ms");
        pair.theirs.run(
            "for i in 3 4 5 6; do ip address add 10.0.0.$i/24 dev eth0; done; "
            "ip neigh replace 10.0.0.1 lladdr 02:00:00:00:00:01 dev eth0; "
            "echo 8 >/proc/sys/net/ipv4/conf/eth0/arp_ignore");
        const auto send = [&](const Destination& to, const Strings& all) {
            pair.from->destination = to;
            pair.from->send(all);
            const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{10};
            for (std::size_t finished = 0; (finished += (*pair.from)->reap()) < all.size();) {
                ASSERT_LT(std::chrono::steady_clock::now(), deadline);
            }
        };
        for (const char* ip : {"10.0.0.3", "10.0.0.4", "10.0.0.5", "10.0.0.6"}) {
            const auto dark =
                pair.theirs.call([&] { return std::make_unique<Port>(udp_config(ip)); });
            pair.from->aim_at(*dark);
            const Destination to_dark = pair.by(1, pair.from->destination);
            if (was_heard) {
                dark->aim_at(*pair.from);
                dark->send_one("last words");
                ASSERT_EQ(pair.from->receive(1), Strings{"last words"});
            }
            pair.ours.call([&] {
                for (int batch = 0; batch < 16 && !HasFailure(); ++batch) {
                    send(to_dark, Strings(32, std::string(1400, 'x')));
                }
            });
        }
        pair.theirs.run("echo 0 >/proc/sys/net/ipv4/conf/eth0/arp_ignore");
        const Destination to_healthy = pair.by(1, pair.first);
        pair.ours.call([&] { send(to_healthy, {"alive"}); });
        EXPECT_NE(pair.receive("alive"), pair.from->address().port);
    }
}

}  // namespace
}  // namespace uct_ud::test
