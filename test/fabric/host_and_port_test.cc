// Reaching an endpoint without having been given its name.
#include <arpa/inet.h>

#include <cstring>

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

}  // namespace
}  // namespace fabric_test
