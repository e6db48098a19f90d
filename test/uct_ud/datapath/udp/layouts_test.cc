// Whole interfaces on hosts with the networks that people have, and no setting but the one named.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "datapath/checks.h"
#include "datapath/udp/hosts.h"
#include "uct_ud/uct_ud.h"

namespace uct_ud::test {
namespace {

using Layouts = HostsTest;

Result<Iface::Ptr> try_open(const TestHost& host, const std::string& device) {
    return host.call(
        [&] { return Iface::open({.datapath = DatapathKind::kUdp, .device = device}); });
}

Iface::Ptr open_on(const TestHost& host, const std::string& device = "") {
    Result<Iface::Ptr> iface = try_open(host, device);
    if (!iface) throw std::runtime_error{iface.error().message()};
    return *std::move(iface);
}

constexpr int kMessages = 200;

/// `from` connects, and each side then sends messages of 1000 bytes, which must all arrive.
testing::AssertionResult converse(Iface& from, Iface& to) {
    const Result<Endpoint*> out = from.connect(to.address());
    if (!out) return testing::AssertionFailure() << out.error().message();
    std::array<Endpoint*, 2> ends{*out, nullptr};
    std::array<int, 2> sent{};
    int received = 0;
    auto on_request = [&](Message& message) {
        ends[1] = &message.endpoint();
        ++received;
    };
    auto on_reply = [&](Message&) { ++received; };
    to.set_handler(0, on_request);
    from.set_handler(0, on_reply);
    const std::array<std::byte, 1000> bytes{};
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
    while (received < 2 * kMessages || ends[0]->flush() != Status::kOk ||
           ends[1]->flush() != Status::kOk) {
        if (std::chrono::steady_clock::now() > deadline) {
            return testing::AssertionFailure() << received << " arrived:\n" << ends[0]->dump();
        }
        for (const std::size_t side : {0U, 1U}) {
            if (ends[side] != nullptr && sent[side] < kMessages &&
                ends[side]->am_short(0, bytes) == Status::kOk) {
                ++sent[side];
            }
        }
        if (from.progress() + to.progress() == 0) std::this_thread::yield();
    }
    return testing::AssertionSuccess();
}

/// With new interfaces each time, first `one` connects and then `other` does.
void expect_either_connects(const TestHost& one, const TestHost& other) {
    EXPECT_TRUE(converse(*open_on(one), *open_on(other)));
    EXPECT_TRUE(converse(*open_on(other), *open_on(one)));
}

TEST_F(Layouts, AnOlderBridgeWithTheSameAddressOnBothHostsIsPassedOver) {
    for (const std::string bridge : {"docker0", "guests0"}) {
        const TestHost a;
        const TestHost b;
        const TestHost containers;
        TestHost::join({a, bridge, "172.17.0.1/16"}, {containers, "a0", ""});
        TestHost::join({b, bridge, "172.17.0.1/16"}, {containers, "b0", ""});
        TestHost::join({a, "eth0", "10.0.0.1/24"}, {b, "eth0", "10.0.0.2/24"});
        expect_either_connects(a, b);

        a.run("ip route add default via 10.0.0.254");
        EXPECT_STREQ(open_on(a)->capabilities().device, "10.0.0.1");
        const std::vector<DeviceInfo> devices = *a.call([] { return list_devices(); });
        const auto udp = std::ranges::find(devices, DatapathKind::kUdp, &DeviceInfo::datapath);
        EXPECT_TRUE(mentions(udp->note, {"on eth0, which has a default route", "chosen"}));
    }
}

TEST_F(Layouts, APeerBehindTheSecondCardIsReachedThoughTheFirstLooksRight) {
    struct Case {
        const char *a_management, *b_management, *a_data, *b_data;
    };
    for (const Case& each :
         {Case{"192.168.1.1/24", "192.168.2.1/24", "10.2.0.1/24", "10.2.0.2/24"},
          Case{"192.168.1.1/24", "192.168.1.2/24", "10.2.0.1/24", "10.2.0.2/24"},
          Case{"fd00:1::1/64", "fd00:1::2/64", "fd00:2::1/64", "fd00:2::2/64"}}) {
        SCOPED_TRACE(each.b_management);
        const TestHost a;
        const TestHost b;
        const TestHost dead_end;
        TestHost::join({a, "eno1", each.a_management}, {dead_end, "a0", ""});
        TestHost::join({b, "eno1", each.b_management}, {dead_end, "b0", ""});
        TestHost::join({a, "data0", each.a_data}, {b, "data0", each.b_data});
        for (const TestHost* host : {&a, &b}) host->run("ip route add default dev eno1");
        expect_either_connects(a, b);
    }
}

TEST_F(Layouts, APeerBeyondARouterFindsTheOneAddressThatTheRouterKnows) {
    const TestHost head;
    const TestHost router;
    const TestHost worker;
    const TestHost dead_end;
    TestHost::join({head, "eno1", "192.168.1.1/24"}, {dead_end, "a0", ""});
    TestHost::join({head, "data0", "10.2.0.1/24"}, {router, "eth0", "10.2.0.254/24"});
    TestHost::join({worker, "eth0", "10.3.0.1/24"}, {router, "eth1", "10.3.0.254/24"});
    router.run("echo 1 >/proc/sys/net/ipv4/ip_forward");
    head.run("ip route add default via 192.168.1.254; ip route add 10.3.0.0/24 via 10.2.0.254");
    worker.run("ip route add default via 10.3.0.254");
    expect_either_connects(head, worker);
}

TEST_F(Layouts, ANarrowHopIsCrossedWithoutIpFragments) {
    const TestHost a;
    const TestHost router;
    const TestHost b;
    TestHost::join({a, "eth0", "10.1.0.1/24"}, {router, "eth0", "10.1.0.254/24"});
    TestHost::join({b, "eth0", "10.2.0.1/24"}, {router, "eth1", "10.2.0.254/24"});
    router.run(
        "echo 1 >/proc/sys/net/ipv4/ip_forward; "
        "ip route replace 10.2.0.0/24 dev eth1 mtu lock 600");
    a.run("ip route add default via 10.1.0.254");
    b.run("ip route add default via 10.2.0.254");
    expect_either_connects(a, b);
    b.run("nstat -asz IpReasmReqds | grep -q 'IpReasmReqds  *0 '");
}

TEST_F(Layouts, ADualStackHeadServesWorkersOfEitherIpVersion) {
    const TestHost head;
    const TestHost ipv6_only;
    const TestHost ipv4_only;
    TestHost::join({head, "eth0", "10.0.0.1/24 2001:db8:1:2:3:4:5:6/64"},
                   {ipv6_only, "eth0", "2001:db8:1:2::2/64"});
    TestHost::join({head, "eth1", "10.1.0.1/24"}, {ipv4_only, "eth0", "10.1.0.2/24"});
    expect_either_connects(head, ipv6_only);
    expect_either_connects(head, ipv4_only);
    expect_either_connects(head, head);
}

TEST_F(Layouts, OneSubnetNamesTheRightCardOnEveryHost) {
    const TestHost a;
    const TestHost b;
    TestHost::join({a, "eth0", "10.1.0.1/16"}, {b, "eno1", "10.1.0.2/16"});
    TestHost::join({a, "eth1", "10.2.0.1/16"}, {b, "ens5", "10.2.7.2/16"});
    const Iface::Ptr from = open_on(a, "10.2.0.0/16");
    const Iface::Ptr to = open_on(b, "10.2.0.0/16");
    EXPECT_STREQ(to->capabilities().device, "10.2.7.2");
    EXPECT_TRUE(converse(*from, *to));
    EXPECT_GT(a.bytes_sent("eth1"), kMessages * 1000U);
}

TEST_F(Layouts, ARangeOfPortsServesAsManyInterfacesAsItHas) {
    const TestHost a;
    const TestHost b;
    TestHost::join({a, "eth0", "10.0.0.1/24"}, {b, "eth0", "10.0.0.2/24"});
    const std::string device = "eth0:20000-20002";
    std::vector<Iface::Ptr> ifaces;
    for (const char* port : {":20000", ":20001", ":20002"}) {
        ifaces.push_back(open_on(a, device));
        EXPECT_TRUE(mentions(ifaces.back()->address().to_string(), {port}));
    }
    const Result<Iface::Ptr> refused = try_open(a, device);
    ASSERT_FALSE(refused);
    EXPECT_TRUE(mentions(refused.error().message(), {"20000-20002", "in use", "wider range"}));
    EXPECT_TRUE(converse(*open_on(b, device), *ifaces.back()));
}

TEST_F(Layouts, PacketsLeaveByTheNamedOneOfTwoCardsOnASubnet) {
    const TestHost a;
    const TestHost b;
    TestHost::join({a, "eth0", "10.0.0.1/24 fd00::1/64"}, {b, "port0", ""});
    TestHost::join({a, "eth1", "10.0.0.2/24 fd00::2/64"}, {b, "port1", ""});
    b.run(
        "ip link add lan type bridge; ip link set port0 master lan; ip link set port1 master lan; "
        "ip address add 10.0.0.3/24 dev lan; ip address add fd00::3/64 dev lan; "
        "ip link set lan up; until ip link show lan | grep -q 'state UP'; do sleep 0.01; done");
    for (const char* device : {"eth1", "10.0.0.2", "fd00::2"}) {
        const std::uint64_t before = a.bytes_sent("eth1");
        EXPECT_TRUE(converse(*open_on(a, device), *open_on(b))) << device;
        EXPECT_GT(a.bytes_sent("eth1") - before, kMessages * 1000U) << device;
        EXPECT_LT(a.bytes_sent("eth0"), 10'000U) << device;
    }
    EXPECT_TRUE(converse(*open_on(a, "eth1"), *open_on(a, "eth0")));
}

TEST_F(Layouts, AConnectionThatIsNeverAnsweredNamesBothAddressesAndTheSetting) {
    const TestHost a;
    const TestHost b;
    TestHost::join({a, "eth0", "10.0.0.1/24"}, {b, "eth0", "10.0.0.2/24"});
    const Iface::Ptr from = *a.call([] {
        return Iface::open(
            {.datapath = DatapathKind::kUdp, .peer_timeout = std::chrono::milliseconds{20}});
    });
    const Address gone = open_on(b)->address();
    Endpoint& endpoint = **from->connect(gone);
    while (!is_error(endpoint.status())) from->progress();
    EXPECT_TRUE(mentions(endpoint.error().message(),
                         {"never answered", "10.0.0.1", "10.0.0.2", "UCTUD_DEVICE"}));
}

/// For this thread, as systemd's RestrictAddressFamilies does for a service.
bool forbid_netlink() {
    constexpr std::uint32_t kLowHalf = std::endian::native == std::endian::big ? 4 : 0;
    std::array<sock_filter, 6> filter{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + kLowHalf),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{filter.size(), filter.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
           socket(AF_NETLINK, SOCK_RAW, 0) < 0;
}

TEST_F(Layouts, AServiceThatMayNotOpenNetlinkSocketsOpensAndConnects) {
    const TestHost a;
    const TestHost b;
    TestHost::join({a, "eth0", "10.0.0.1/24 fd00::1/64"}, {b, "eth0", "10.0.0.2/24 fd00::2/64"});
    const std::jthread service{[&] {
        ASSERT_TRUE(forbid_netlink());
        for (const char* device : {"", "eth0", "10.0.0.1", "fd00::1"}) {
            const Result<Iface::Ptr> iface = try_open(a, device);
            ASSERT_TRUE(iface) << iface.error().message();
            EXPECT_TRUE(converse(**iface, *open_on(b))) << device;
        }
    }};
}

}  // namespace
}  // namespace uct_ud::test
