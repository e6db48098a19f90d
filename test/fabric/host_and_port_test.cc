// Reaching an endpoint without having been given its name.
#include <arpa/inet.h>

#include <cstring>

#include "datapath/udp/hosts.h"
#include "node.h"

namespace fabric_test {
namespace {

/// Takes its source address from fi_getinfo, as a server does.
Node::Options listening(const char* node, const std::string& service, std::uint32_t format) {
    return {.edit_hints = [=](fi_info& hints) {
        hints.addr_format = format;
        fi_info* found = nullptr;
        check(fi_getinfo(kVersion, node, service.c_str(), FI_SOURCE, &hints, &found));
        const Info info{found};
        std::swap(hints.src_addr, info->src_addr);
        hints.src_addrlen = info->src_addrlen;
    }};
}

std::string port_of(const Node& node) {
    sockaddr_in name{};
    std::size_t size = sizeof name;
    check(fi_getname(&node.ep->fid, &name, &size));
    return std::to_string(ntohs(name.sin_port));
}

/// A port that was free a moment ago.
std::string free_port() { return port_of(Node{listening("127.0.0.1", "0", FI_SOCKADDR_IN)}); }

ssize_t inject_patiently(Node& from, fi_addr_t to) {
    ssize_t result = 0;
    Network{&from}.run_until([&] {
        result = fi_tinject(from.ep, nullptr, 0, to, 1);
        return result != -FI_EAGAIN;
    });
    return result;
}

TEST(HostAndPort, LeadToAServerThatStartsLaterAndToItsSuccessor) {
    const std::string port = free_port();
    Node client;
    fi_info* found = nullptr;
    check(fi_getinfo(kVersion, "localhost", port.c_str(), 0, make_hints().get(), &found));
    const Info info{found};
    for (int opening = 0; opening < 2; ++opening) {
        fi_addr_t to = FI_ADDR_NOTAVAIL;
        ASSERT_EQ(fi_av_insert(client.av, info->dest_addr, 1, &to, 0, nullptr), 1);
        EXPECT_EQ(fi_tinject(client.ep, nullptr, 0, to, 1), -FI_EAGAIN);
        Node server{listening("127.0.0.1", port, FI_FORMAT_UNSPEC)};
        const Node rival{listening("127.0.0.1", port, FI_FORMAT_UNSPEC)};
        EXPECT_EQ(inject_patiently(client, to), 0);
        EXPECT_EQ(Network{&server}.await_unexpected(server, 1).err, 0);
        check(fi_av_remove(client.av, &to, 1, 0));
    }
}

TEST(HostAndPort, WhereNobodyAnswersTimeOut) {
    const Setting timeout{"UCTUD_PEER_TIMEOUT", "100ms"};
    Node client;
    fi_addr_t to = FI_ADDR_NOTAVAIL;
    ASSERT_EQ(fi_av_insertsvc(client.av, "127.0.0.1", free_port().c_str(), &to, 0, nullptr), 1);
    EXPECT_EQ(inject_patiently(client, to), -FI_ETIMEDOUT);
    EXPECT_EQ(fi_av_insertsvc(client.av, "127.0.0.1", nullptr, &to, 0, nullptr), 0);
    fi_info* found = nullptr;
    EXPECT_EQ(fi_getinfo(kVersion, "no number", "1", FI_NUMERICHOST, make_hints().get(), &found),
              -FI_ENODATA);
}

TEST(HostAndPort, AreTheNamesOfTheSocketFormat) {
    Node a{listening("127.0.0.1", "0", FI_SOCKADDR)},
        b{listening("127.0.0.1", "0", FI_SOCKADDR_IN)};
    EXPECT_EQ(a.info->addr_format, FI_SOCKADDR_IN);
    const fi_addr_t to_b = a.insert(b), to_a = b.insert(a);
    Name name{};
    std::size_t size = name.size();
    check(fi_av_lookup(a.av, to_b, name.data(), &size));
    EXPECT_EQ(size, sizeof(sockaddr_in));
    std::array<char, 64> text{};
    size = text.size();
    EXPECT_EQ(fi_av_straddr(a.av, name.data(), text.data(), &size), "127.0.0.1:" + port_of(b));

    const Network net{&a, &b};
    net.run_until([&] { return b.receive_with(0, 1, &b, nullptr, to_a) == 0; });
    EXPECT_EQ(inject_patiently(a, to_b), 0);
    EXPECT_EQ(net.next(b).op_context, &b);

    fid_ep* rival = nullptr;
    std::memcpy(a.info->src_addr, name.data(), sizeof(sockaddr_in));
    EXPECT_EQ(fi_endpoint(a.domain, a.info.get(), &rival, nullptr), -FI_EADDRINUSE);
}

TEST(HostAndPort, OfTheSocketFormatAreNeverTheWildcard) {
    const Info hints = make_hints();
    hints->addr_format = FI_SOCKADDR_IN;
    fi_info* found = nullptr;
    check(fi_getinfo(kVersion, nullptr, "7000", FI_SOURCE, hints.get(), &found));
    const Info info{found};
    const auto* source = static_cast<sockaddr_in*>(info->src_addr);
    EXPECT_NE(source->sin_addr.s_addr, INADDR_ANY);
    EXPECT_EQ(ntohs(source->sin_port), 7000);
}

using uct_ud::test::TestHost;

/// Two hosts that share eth1. Each has the same address on eth0, and a default route to nowhere.
class TwoHosts : public uct_ud::test::HostsTest {
  protected:
    void SetUp() override {
        HostsTest::SetUp();
        if (IsSkipped()) return;
        for (std::optional<TestHost>* host : {&here, &there}) {
            const TestHost& uplink = uplinks_.emplace_back();
            TestHost::join({host->emplace(), "eth0", "10.0.2.15/24"}, {uplink, "eth0", ""});
            (*host)->run("ip route add default via 10.0.2.254");
        }
        TestHost::join({*here, "eth1", "10.7.0.1/24 fd00::1/64"},
                       {*there, "eth1", "10.7.0.2/24 fd00::2/64"});
    }
    static Node open(const TestHost& host, const Node::Options& options = {}) {
        return host.call([&] { return Node{options}; });
    }
    /// `to` must take the message for one from `source`.
    void expect_delivery(Node& from, fi_addr_t destination, Node& to,
                         fi_addr_t source = FI_ADDR_UNSPEC) const {
        Bytes none;
        to.receive(none, 1, source);
        EXPECT_EQ(here->call([&] { return inject_patiently(from, destination); }), 0);
        EXPECT_EQ((Network{&from, &to}.next(to).err), 0);
    }

    std::optional<TestHost> here, there;

  private:
    std::deque<TestHost> uplinks_;
    Setting datapath_{"UCTUD_DATAPATH", "udp"};
    Setting device_{"UCTUD_DEVICE", nullptr};
};

TEST_F(TwoHosts, MeetOnTheirSecondNetwork) {
    Node a = open(*here), b = open(*there);
    expect_delivery(a, a.insert(b), b, b.insert(a));
}

TEST_F(TwoHosts, KnowAPeerByANameFromBeforeItsAddressesChanged) {
    Node a = open(*here), b = open(*there);
    const Name old = a.name();
    here->run("ip address delete 10.0.2.15/24 dev eth0");
    Network{&a}.run_until([&] { return here->call([&] { return a.name(); }) != old; });
    for (const Name& name : {old, a.name()}) expect_delivery(a, a.insert(b), b, b.insert(name));
}

TEST_F(TwoHosts, ReachAServiceByEitherIpVersion) {
    // Not through the hints, where libfabric's rxm clears the port of a wildcard.
    Node server =
        open(*there, {.edit_info = listening(nullptr, "7000", FI_FORMAT_UNSPEC).edit_hints});
    for (const char* host : {"10.7.0.2", "fd00::2"}) {
        Node client = open(*here);
        fi_addr_t to = FI_ADDR_NOTAVAIL;
        ASSERT_EQ(fi_av_insertsvc(client.av, host, "7000", &to, 0, nullptr), 1);
        expect_delivery(client, to, server);
    }
}

TEST_F(TwoHosts, ExchangeNamesOfTheIpv6SocketFormat) {
    Node a = open(*here, listening(nullptr, "0", FI_SOCKADDR_IN6));
    Node b = open(*there, listening(nullptr, "7000", FI_SOCKADDR_IN6));
    std::array<char, 64> text{};
    std::size_t size = text.size();
    EXPECT_STREQ(fi_av_straddr(a.av, b.name().data(), text.data(), &size), "[fd00::2]:7000");
    expect_delivery(a, a.insert(b), b);
}

}  // namespace
}  // namespace fabric_test
