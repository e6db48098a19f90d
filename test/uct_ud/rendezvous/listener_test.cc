// Listeners and their clients, on real sockets.
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include "datapath/udp/hosts.h"
#include "support/fixtures.h"
#include "uct_ud/datapath/udp/socket.h"
#include "uct_ud/wire/address_blob.h"
#include "uct_ud/wire/query.h"

namespace uct_ud::test {
namespace {

/// A UDP socket on loopback that stands in for a listener or for a client.
class BareSocket {
  public:
    BareSocket() {
        socklen_t size = address_.size();
        EXPECT_EQ(bind(fd_.get(), address_.get(), size), 0);
        EXPECT_EQ(getsockname(fd_.get(), address_.get(), &size), 0);
    }
    [[nodiscard]] std::string name() const {
        return "127.0.0.1:" + std::to_string(address_.port());
    }

    /// Of an interface that has gone, on a host that does not say so.
    [[nodiscard]] Address as_iface() const {
        return wire::to_address(
            {{{.host = address_.ip(), .port = address_.port(), .mtu = 1000}, 1}});
    }

    void send(std::span<const std::byte> bytes, std::uint16_t port) {
        udp::SocketAddress to = address_;
        to.set_port(port);
        EXPECT_EQ(sendto(fd_.get(), bytes.data(), bytes.size(), 0, to.get(), to.size()),
                  std::ssize(bytes));
    }
    /// Empty if nothing comes in time.
    std::vector<std::byte> receive(int milliseconds) {
        pollfd input{fd_.get(), POLLIN, 0};
        if (poll(&input, 1, milliseconds) <= 0) return {};
        std::vector<std::byte> bytes(2048);
        udp::SocketAddress from = address_;
        socklen_t size = from.size();
        bytes.resize(static_cast<std::size_t>(
            recvfrom(fd_.get(), bytes.data(), bytes.size(), 0, from.get(), &size)));
        last_sender = from.port();
        return bytes;
    }

    std::uint16_t last_sender = 0;

  private:
    FileDescriptor fd_{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    udp::SocketAddress address_{AF_INET, from_ipv4("\x7f\0\0\1"), 0};
};

class Listening : public testing::Test, public Rig {
  protected:
    Listening() : Rig{Medium::kUdp} {}

    static Listener::Ptr listen(const std::string& where, std::vector<Address> ifaces) {
        auto listener = Listener::open(where, ifaces);
        if (!listener) throw std::runtime_error{listener.error().message()};
        return *std::move(listener);
    }
    static std::string on(const std::string& host, const Listener::Ptr& listener) {
        return host + ":" + std::to_string(listener->port());
    }
    static Endpoint& dial(Node& client, const std::string& where, const std::string& data = "") {
        const auto endpoint = client->dial(where, bytes_of(data));
        if (!endpoint) throw std::runtime_error{endpoint.error().message()};
        return **endpoint;
    }
    void expect_one_failure(const Node& client, Status status, const std::string& words) {
        ASSERT_EQ(wait_for_failure(client), status);
        run_for(5 * kMillisecond);
        ASSERT_EQ(client.failures.size(), 1U);
        EXPECT_TRUE(contains(client.failures[0].message, words)) << client.failures[0].message;
    }
    /// Waits for a query, and returns its token.
    std::uint64_t query_at(BareSocket& listener) {
        std::vector<std::byte> query;
        EXPECT_TRUE(wait([&] { return !(query = listener.receive(0)).empty(); }));
        return wire::read_token(query, wire::Type::kQuery).value();
    }
};

TEST_F(Listening, AClientNeedsOnlyAHostAndAPort) {
    Node& client = add();
    Node& server = add();
    std::string greeting;
    server.on_accept = [&](Endpoint& made) { greeting = text_of(made.private_data()); };
    for (const auto& [bound, dialed] : {std::pair{"127.0.0.1:0", "127.0.0.1"},
                                        {"127.0.0.1:0", "localhost"},
                                        {"localhost:0", "localhost"},
                                        {"localhost:0", "127.0.0.1"}}) {
        const Listener::Ptr listener = listen(bound, {server.address()});
        Stream& made = stream(client, dial(client, on(dialed, listener), dialed), server);
        EXPECT_TRUE(contains(made->dump(), "waits for: a name server or the listener"));
        made.send(50, 100);
        ASSERT_TRUE(deliver(made)) << bound << made->dump();
        EXPECT_EQ(greeting, dialed);
        EXPECT_EQ(made->peer_address(), server.address());
    }
}

TEST_F(Listening, ClientsAreSharedEvenlyAmongTheInterfaces) {
    Node& client = add();
    const std::array servers{&add(), &add(), &add()};
    const Listener::Ptr listener = listen(
        "127.0.0.1:0", {servers[0]->address(), servers[1]->address(), servers[2]->address()});
    for (int i = 0; i < 30; ++i) {
        ASSERT_EQ(flush(dial(client, on("127.0.0.1", listener))), Status::kOk);
    }
    for (const Node* server : servers) EXPECT_EQ(server->accepted.size(), 10U);
}

TEST_F(Listening, ThousandsConnectAtOnce) {
    Node& client = add();
    Node& server = add();
    const Listener::Ptr listener = listen("127.0.0.1:0", {server.address()});
    for (int i = 0; i < 3000; ++i)
        dial(client, on(i % 100 == 0 ? "localhost" : "127.0.0.1", listener));
    Done& all = done();
    ASSERT_EQ(client->flush(&all), Status::kInProgress);
    ASSERT_EQ(wait(all), Status::kOk);
    EXPECT_EQ(server.accepted.size(), 3000U);
}

TEST_F(Listening, AClientConnectsAgainAfterARestartOnTheSamePort) {
    Node& client = add();
    std::string where = "127.0.0.1:0";
    for (int round = 0; round < 3; ++round) {
        Node& server = add();
        const Listener::Ptr listener = listen(where, {server.address()});
        where = on("127.0.0.1", listener);
        Stream& made = stream(client, dial(client, where), server);
        made.send(3);
        ASSERT_TRUE(deliver(made));
        EXPECT_EQ(server.close(), Status::kOk);
    }
}

TEST_F(Listening, AClosedPortFailsLongBeforeTheTimeout) {
    config.peer_timeout = 1h;
    Node& client = add();
    const std::string where = BareSocket{}.name();
    Request& waiting = request([] { return Status::kOk; });
    ASSERT_EQ(dial(client, where).add_pending(waiting), Status::kOk);
    expect_one_failure(client, Status::kUnreachable, "nothing listens on " + where);
    EXPECT_EQ(waiting.outcome, Status::kUnreachable);
}

TEST_F(Listening, AServerThatExitsJustAfterItsReferralFailsLongBeforeTheTimeout) {
    config.peer_timeout = 1h;
    Node& client = add();
    const BareSocket server;
    Listener::Ptr listener = listen("127.0.0.1:0", {server.as_iface()});
    const Endpoint& endpoint = dial(client, on("127.0.0.1", listener));
    ASSERT_TRUE(wait([&] { return endpoint.peer_address() == server.as_iface(); }));
    listener.reset();
    expect_one_failure(client, Status::kUnreachable, "nothing listens on");
}

TEST_F(Listening, AListenerThatOutlivesItsInterfaceFailsADialLongBeforeTheTimeout) {
    config.peer_timeout = 1h;
    Node& client = add();
    Node& server = add();
    const Listener::Ptr listener = listen("127.0.0.1:0", {server.address()});
    EXPECT_EQ(server.close(), Status::kOk);
    dial(client, on("127.0.0.1", listener));
    expect_one_failure(client, Status::kUnreachable, "its port is closed");
}

TEST_F(Listening, AServerThatRestartsJustAfterItsReferralFailsLongBeforeTheTimeout) {
    config.peer_timeout = 1h;
    Node& client = add();
    const BareSocket server;
    Node& successor = add();
    BareSocket listener;
    const Endpoint& endpoint = dial(client, listener.name());
    const std::uint64_t token = query_at(listener);
    listener.send(wire::write_referral(token, server.as_iface(), 1), listener.last_sender);
    ASSERT_TRUE(wait([&] { return endpoint.peer_address() == server.as_iface(); }));
    while (!listener.receive(0).empty()) continue;
    listener.send(wire::write_referral(query_at(listener), successor.address(), 2),
                  listener.last_sender);
    expect_one_failure(client, Status::kPeerRestarted, "has restarted");
}

TEST_F(Listening, EachOpeningOfAListenerHasAnotherId) {
    const Address server = add().address();
    BareSocket client;
    std::set<std::uint64_t> ids;
    for (int i = 0; i < 2; ++i) {
        const Listener::Ptr listener = listen("127.0.0.1:0", {server});
        client.send(wire::write_query(1), listener->port());
        ids.insert(wire::read_listener(client.receive(20'000)));
    }
    EXPECT_EQ(ids.size(), 2U);
}

TEST_F(Listening, ASilentListenerIsAskedAgainUntilTheTimeout) {
    config.peer_timeout = 100ms;
    Node& client = add();
    BareSocket silent;
    dial(client, silent.name());
    expect_one_failure(client, Status::kTimedOut, "no listener on " + silent.name());
    int queries = 0;
    while (!silent.receive(0).empty()) ++queries;
    EXPECT_GE(queries, 32);
}

TEST_F(Listening, LostQueriesAndOthersAnswersChangeNothing) {
    Node& client = add();
    Node& server = add();
    BareSocket listener;
    Endpoint& endpoint = dial(client, listener.name());
    const std::uint64_t token = query_at(listener);
    listener.send(wire::write_referral(token + 1, client.address()), listener.last_sender);
    listener.send(wire::write_query(token), listener.last_sender);
    listener.send(bytes_of("junk"), listener.last_sender);
    EXPECT_EQ(query_at(listener), token);
    listener.send(wire::write_referral(token, server.address()), listener.last_sender);
    EXPECT_EQ(flush(endpoint), Status::kOk);
    EXPECT_EQ(server.accepted.size(), 1U);
}

TEST_F(Listening, UnansweredQueriesComeFromEverNewPorts) {
    config.peer_timeout = 200ms;
    Node& client = add();
    BareSocket silent;
    dial(client, silent.name());
    expect_one_failure(client, Status::kTimedOut, "no listener on");
    std::set<std::uint16_t> ports;
    while (!silent.receive(0).empty()) ports.insert(silent.last_sender);
    EXPECT_GE(ports.size(), 16U);
}

TEST_F(Listening, ALateAnswerCountsOnTheFirstPortAndOnAnother) {
    for (const std::size_t answered : {0U, 1U}) {
        Node& client = add();
        Node& server = add();
        BareSocket listener;
        Endpoint& endpoint = dial(client, listener.name());
        std::uint64_t token = 0;
        std::array<std::uint16_t, 4> ports{};
        for (std::uint16_t& port : ports) {
            token = query_at(listener);
            port = listener.last_sender;
        }
        EXPECT_NE(ports[0], ports[1]);
        listener.send(wire::write_referral(token, server.address()), ports[answered]);
        EXPECT_EQ(flush(endpoint), Status::kOk);
    }
}

TEST_F(Listening, ABalancerThatTakesEachPortToAnotherListenerIsNoRestart) {
    config.peer_timeout = 2s;  // so that ports age sooner than the listener is asked again
    Node& client = add();
    const BareSocket server;
    const Address absent = server.as_iface();
    BareSocket balancer;
    BareSocket silent;
    const Endpoint& endpoint = dial(client, balancer.name());
    std::uint64_t token = 0;
    std::array<std::uint16_t, 3> ports{};
    for (std::uint16_t& port : ports) {
        token = query_at(balancer);
        port = balancer.last_sender;
    }
    balancer.send(wire::write_referral(token, absent, 1), ports[1]);
    ASSERT_TRUE(wait([&] { return endpoint.peer_address() == absent; }));
    while (!balancer.receive(0).empty()) continue;
    balancer.send(wire::write_referral(token, absent, 2), ports[0]);
    balancer.send(wire::write_referral(token, absent, 3), ports[2]);
    dial(client, silent.name());  // goes through all ports
    ASSERT_TRUE(wait([&] { return !balancer.receive(0).empty() || !client.failures.empty(); }));
    ASSERT_TRUE(client.failures.empty()) << client.failures[0].message;
    EXPECT_EQ(balancer.last_sender, ports[1]);

    balancer.send(wire::write_referral(token, absent, 4), ports[1]);
    EXPECT_EQ(wait_for_failure(client), Status::kPeerRestarted);
}

TEST_F(Listening, AServerOfAnotherVersionIsReportedAtOnce) {
    Node& client = add();
    BareSocket listener;
    dial(client, listener.name());
    wire::ListenerPacket referral = wire::write_referral(query_at(listener), client.address());
    referral[wire::kHeaderSize + 2] = std::byte{9};
    listener.send(referral, listener.last_sender);
    expect_one_failure(client, Status::kVersionMismatch, "protocol version 9");
}

TEST_F(Listening, AClientMayGiveUpWhileItLooksTheServerUp) {
    Node& client = add();
    const BareSocket silent;
    EXPECT_EQ(dial(client, silent.name()).close(), Status::kOk);
    EXPECT_TRUE(wait([&] { return client->stats().endpoints == 0; }));
    dial(client, silent.name());
    EXPECT_EQ(client.close(), Status::kOk);
    EXPECT_TRUE(client.failures.empty());
}

TEST_F(Listening, OnlyAWholeQueryIsAnsweredAndWithNoMoreBytes) {
    const Listener::Ptr listener = listen("127.0.0.1:0", {add().address()});
    BareSocket stranger;
    const wire::ListenerPacket query = wire::write_query(1);
    for (std::size_t size = 0; size < query.size(); ++size) {
        stranger.send(std::span{query}.first(size), listener->port());
    }
    stranger.send(wire::write_referral(2, {}), listener->port());
    stranger.send(wire::write_query(3), listener->port());
    const std::vector<std::byte> answer = stranger.receive(20'000);
    EXPECT_EQ(answer.size(), query.size());
    EXPECT_EQ(wire::read_token(answer, wire::Type::kReferral), 3U);
}

TEST_F(Listening, WhatIsNoHostAndPortIsRefusedAtOnce) {
    Node& node = add();
    for (const char* text :
         {"", "7000", "localhost", ":7000", "localhost:", "localhost:http", "localhost:65536",
          "localhost:-1", "localhost:70 ", "::1:7000", "[::1]", "udp://localhost:7000"}) {
        const auto endpoint = node->dial(text);
        ASSERT_EQ(endpoint.status(), Status::kInvalidArgument) << text;
        EXPECT_TRUE(contains(endpoint.error().message(), "write it like node1:7000"));
        EXPECT_EQ(Listener::open(text, node.address()).status(), Status::kInvalidArgument);
    }
    EXPECT_EQ(node->dial("localhost:0").status(), Status::kInvalidArgument);
    EXPECT_EQ(node->stats().endpoints, 0U);
    EXPECT_EQ(Listener::open("127.0.0.1:0", Address{}).status(), Status::kInvalidArgument);
    const BareSocket taken;
    const auto second = Listener::open(taken.name(), node.address());
    ASSERT_FALSE(second);
    EXPECT_TRUE(contains(second.error().message(), "Address already in use"));
}

TEST_F(Listening, AForkedChildClosesItsCopyAndLeavesTheListenerRunning) {
    Node& client = add();
    Listener::Ptr listener = listen("127.0.0.1:0", {add().address()});
    const pid_t child = fork();
    if (child == 0) {
        listener.reset();
        _exit(0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(flush(dial(client, on("127.0.0.1", listener))), Status::kOk);
}

TEST_F(Listening, AForkedChildThatHasClosedItsCopyDoesNotKeepThePort) {
    const Address iface = add().address();
    Listener::Ptr listener = listen("127.0.0.1:0", {iface});
    const std::string where = on("127.0.0.1", listener);
    const pid_t child = fork();
    if (child == 0) {
        listener.reset();
        _exit(raise(SIGSTOP));
    }
    ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);
    listener.reset();
    EXPECT_EQ(Listener::open(where, iface).status(), Status::kOk);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

constexpr std::chrono::seconds kAmple{60};

TEST_F(Listening, ResolvingGivesEachInterfaceInTurnAndConnectsToNone) {
    const std::array servers{&add(), &add()};
    const Listener::Ptr listener =
        listen("127.0.0.1:0", {servers[0]->address(), servers[1]->address()});
    for (const auto& [host, server] :
         {std::pair{"127.0.0.1", servers[0]}, {"localhost", servers[1]}}) {
        const auto found = Listener::resolve(on(host, listener), kAmple);
        ASSERT_TRUE(found) << found.error().message();
        EXPECT_EQ(*found, server->address());
        run_for(kMillisecond);
        EXPECT_EQ((*server)->stats().endpoints, 0U);
    }
}

TEST_F(Listening, ResolvingSaysWhyItFoundNothing) {
    std::optional<BareSocket> silent{std::in_place};
    const std::string where = silent->name();
    EXPECT_EQ(Listener::resolve(where, std::chrono::milliseconds{5}).status(), Status::kTimedOut);
    EXPECT_FALSE(silent->receive(0).empty());
    EXPECT_EQ(Listener::resolve(where, {}).status(), Status::kInvalidArgument);
    EXPECT_EQ(Listener::resolve("127.0.0.1", kAmple).status(), Status::kInvalidArgument);
    silent.reset();
    EXPECT_EQ(Listener::resolve(where, kAmple).status(), Status::kUnreachable);
}

/// On a host that has only loopback, so that no packet and no name server query leaves it.
class ListeningAlone : public Listening {
  protected:
    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
    }
};

TEST_F(ListeningAlone, AnUnknownHostAndAHostWithoutARouteEachGiveOneClearError) {
    TestHost{}.call([&] {
        for (const auto& [where, words] :
             {std::pair{"no-such-host.invalid:7000", "cannot find the host of no-such-host"},
              {"192.0.2.1:7000", "cannot reach 192.0.2.1:7000 (Network is unreachable)"}}) {
            Node& client = add();
            dial(client, where);
            expect_one_failure(client, Status::kUnreachable, words);
        }
    });
}

TEST_F(ListeningAlone, AWildcardServesEveryAddressOfTheHost) {
    if (access("/proc/net/if_inet6", F_OK) != 0) GTEST_SKIP() << "no IPv6";
    TestHost{}.call([&] {
        Node& client = add();
        Node& server = add();
        const Listener::Ptr ipv4 = listen("0.0.0.0:7000", {server.address()});
        const Listener::Ptr both = listen("[::]:7001", {server.address()});
        for (const char* where : {"127.0.0.2:7000", "127.0.0.2:7001", "[::1]:7001"}) {
            EXPECT_EQ(flush(dial(client, where)), Status::kOk) << where;
        }
        EXPECT_EQ(flush(dial(client, "[::1]:7000")), Status::kUnreachable);
    });
}

}  // namespace
}  // namespace uct_ud::test
