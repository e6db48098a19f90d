// The component under UCP.
#include <arpa/inet.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "two_links.h"
#include "ucp_node.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace uct_ud::test {
namespace {

std::size_t heap_bytes() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return __sanitizer_get_current_allocated_bytes();
#else
    return mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
}

constexpr char kPeerVariable[] = "TEST_UCP_PEER";
constexpr int kPeerPipe = 100;

// UCX's threads do not survive a fork, so a peer is this program started again.
class PeerProcess : public testing::Environment {
    void SetUp() override {
        if (std::getenv(kPeerVariable) == nullptr) return;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const UcpNode node;
        const std::string address = node.address();
        ASSERT_GT(write(kPeerPipe, address.data(), address.size()), 0);
        for (alarm(120);; std::this_thread::sleep_for(100us)) node.progress();
    }
};
const auto* const kPeerProcess = testing::AddGlobalTestEnvironment(new PeerProcess);

std::pair<pid_t, std::string> start_peer() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], kPeerPipe);
    const Variable role{kPeerVariable, "1"};
    std::string program = "/proc/self/exe";
    std::array<char*, 2> arguments{program.data()};
    pid_t pid = 0;
    EXPECT_EQ(posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    std::string address(4096, 0);
    address.resize(static_cast<std::size_t>(read(ends[0], address.data(), address.size())));
    close(ends[0]);
    return {pid, address};
}

class Ucp : public testing::Test {
  protected:
    static void transfer(UcpNode& sender, ucp_ep_h ep, UcpNode& receiver, std::size_t size) {
        const std::string message = pattern(size, size);
        std::string buffer(size, 0);
        ucs_status_ptr_t sent = UcpNode::send(ep, message, 1);
        // It arrives unexpected, so UCP has to store it.
        ucp_tag_recv_info_t info{};
        wait_until([&] { return ucp_tag_probe_nb(receiver.worker, 1, 1, 0, &info) != nullptr; },
                   [&] { sender.progress(&receiver); });
        ASSERT_EQ(receiver.wait(receiver.receive(buffer, 1), &sender), UCS_OK);
        ASSERT_EQ(sender.wait(sent, &receiver), UCS_OK);
        ASSERT_TRUE(buffer == message) << size;
    }

    static void meet_at(const char* ip, UcpNode& server, UcpNode& client) {
        ucp_conn_request_h request = nullptr;
        const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = {inet_addr(ip)}};
        const ucp_listener_params_t params{
            .field_mask =
                UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
            .sockaddr = {reinterpret_cast<const sockaddr*>(&any_port), sizeof any_port},
            .conn_handler = {[](ucp_conn_request_h arrived, void* slot) {
                                 *static_cast<ucp_conn_request_h*>(slot) = arrived;
                             },
                             &request}};
        ucp_listener_h listener = nullptr;
        require(ucp_listener_create(server.worker, &params, &listener));
        ucp_listener_attr_t bound{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
        require(ucp_listener_query(listener, &bound));

        ucp_ep_h up = client.connect(
            {.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
             .sockaddr = {reinterpret_cast<sockaddr*>(&bound.sockaddr), sizeof any_port}});
        wait_until([&] { return request != nullptr; }, [&] { server.progress(&client); });
        ucp_ep_h down = server.connect(
            {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request});
        transfer(client, up, server, 300'000);
        transfer(server, down, client, 300'000);
        EXPECT_EQ(client.wait(UcpNode::close(up), &server), UCS_OK);
        wait_until([&] { return !server.failures.empty(); }, [&] { server.progress(&client); });
        EXPECT_EQ(std::exchange(server.failures, {}), std::vector{UCS_ERR_CONNECTION_RESET});
        server.wait(UcpNode::close(down, true), &client);
        ucp_listener_destroy(listener);
    }

    Log log;
    const Variable manager{"UCX_SOCKADDR_TLS_PRIORITY", "tcp"};
    const Variable transports{"UCX_TLS", "uctud"};
    const Variable devices{"UCX_NET_DEVICES", "lo"};
};

TEST_F(Ucp, UsesTheTransportThatTheProgramHasLoadedUnlessItIsLeftOut) {
    for (const auto& [setting, used] :
         std::vector<std::pair<const char*, bool>>{{nullptr, true},
                                                   {"^sm", true},
                                                   {"self,uctud", true},
                                                   {"self", false},
                                                   {"^uctud", false}}) {
        const Variable chosen{"UCX_TLS", setting};
        std::string text(1U << 16U, 0);
        FILE* stream = fmemopen(text.data(), text.size(), "w");
        ucp_context_print_info(UcpNode{}.context, stream);
        std::fclose(stream);
        EXPECT_EQ(text.find("uctud/lo") != std::string::npos, used) << text.c_str();
    }
}

TEST_F(Ucp, AProgramChoosesTheTransportInCode) {
    const Variable unset{"UCX_TLS", nullptr};
    UcpNode server{UCS_THREAD_MODE_SINGLE, {{"TLS", "uctud"}}};
    UcpNode client{UCS_THREAD_MODE_SINGLE, {{"TLS", "uctud"}}};
    meet_at("127.0.0.1", server, client);
}

TEST_F(Ucp, PeersWithDifferentMtusExchangeMessagesOfAllSizes) {
    UcpNode wide;
    const Variable mtu{"UCTUD_MTU", "1200"};
    UcpNode narrow;
    ucp_ep_h down = wide.connect(narrow.address());
    ucp_ep_h up = narrow.connect(wide.address());
    for (const std::size_t size : {0U, 8U, 1177U, 5000U, 9000U, 1U << 20U}) {
        transfer(wide, down, narrow, size);
        transfer(narrow, up, wide, size);
    }
    EXPECT_EQ(wide.wait(UcpNode::close(down), &narrow), UCS_OK);
    EXPECT_EQ(narrow.wait(UcpNode::close(up), &wide), UCS_OK);
}

TEST_F(Ucp, ARendezvousIsAGetThatNeedsNoCallOfTheSender) {
    const Variable threshold{"UCX_RNDV_THRESH", "256k"};
    UcpNode sender;
    UcpNode receiver;
    ucp_ep_h ep = sender.connect_plainly(receiver.address());
    transfer(sender, ep, receiver, 1U << 20U);
    const std::string message = pattern(4U << 20U, 1);
    std::string buffer(message.size(), 0);
    ucs_status_ptr_t sent = UcpNode::send(ep, message, 1);
    EXPECT_EQ(receiver.wait(receiver.receive(buffer, 1)), UCS_OK);
    EXPECT_TRUE(buffer == message);
    EXPECT_EQ(sender.wait(sent, &receiver), UCS_OK);
    EXPECT_EQ(sender.wait(UcpNode::close(ep), &receiver), UCS_OK);
}

TEST_F(Ucp, AFenceOrdersLongAndShortAccesses) {
    UcpNode origin;
    UcpNode target{UCS_THREAD_MODE_SERIALIZED};
    ucp_ep_h ep = origin.connect_plainly(target.address());
    std::string window(2U << 20U, 0);
    const ucp_mem_map_params_t params{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = window.data(),
        .length = window.size()};
    ucp_mem_h memory = nullptr;
    require(ucp_mem_map(target.context, &params, &memory));
    void* packed = nullptr;
    std::size_t packed_size = 0;
    require(ucp_rkey_pack(target.context, memory, &packed, &packed_size));
    ucp_rkey_h key = nullptr;
    require(ucp_ep_rkey_unpack(ep, packed, &key));
    ucp_rkey_buffer_release(packed);
    const auto address = reinterpret_cast<std::uintptr_t>(window.data());
    const ucp_request_param_t plain{};
    // A fence may block in a flush, which UCP's messages at the target must answer.
    std::jthread server{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) target.progress();
    }};
    require(origin.wait(ucp_ep_flush_nbx(ep, &plain)));
    for (std::size_t round = 0; round < 4; ++round) {
        const std::string data = pattern(window.size(), round);
        std::string read(window.size(), 0);
        std::vector requests{ucp_put_nbx(ep, data.data(), data.size(), address, key, &plain)};
        require(ucp_worker_fence(origin.worker));
        requests.push_back(ucp_put_nbx(ep, "last", 4, address + data.size() - 4, key, &plain));
        require(ucp_worker_fence(origin.worker));
        requests.push_back(ucp_get_nbx(ep, read.data(), read.size(), address, key, &plain));
        for (ucs_status_ptr_t each : requests) EXPECT_EQ(origin.wait(each), UCS_OK);
        EXPECT_TRUE(read == data.substr(0, data.size() - 4) + "last") << round;
    }
    server = {};
    ucp_rkey_destroy(key);
    EXPECT_EQ(origin.wait(UcpNode::close(ep), &target), UCS_OK);
    require(ucp_mem_unmap(target.context, memory));
}

TEST_F(Ucp, TheLastOfManyUnexpectedMessagesCanBeReceivedFirst) {
    UcpNode sender;
    UcpNode receiver;
    ucp_ep_h ep = sender.connect(receiver.address());
    constexpr std::size_t kCount = 6000;
    for (std::size_t i = 0; i < kCount; ++i) {
        ASSERT_EQ(sender.wait(UcpNode::send(ep, pattern(300, i), i), &receiver), UCS_OK);
    }
    for (std::size_t i = kCount; i-- > 0;) {
        std::string buffer(300, 0);
        ASSERT_EQ(receiver.wait(receiver.receive(buffer, i), &sender), UCS_OK);
        ASSERT_EQ(buffer, pattern(300, i));
    }
    EXPECT_EQ(sender.wait(UcpNode::close(ep), &receiver), UCS_OK);
}

TEST_F(Ucp, AKilledPeerReachesTheErrorHandlerOfBusyAndIdleEndpoints) {
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "2s"};
    const Variable keepalive{"UCX_KEEPALIVE_INTERVAL", "100ms"};
    const auto [pid, address] = start_peer();
    UcpNode node;
    ucp_ep_h busy = node.connect(address);
    ucp_ep_h idle = node.connect(address);
    const ucp_request_param_t plain{};
    for (ucp_ep_h ep : {busy, idle}) EXPECT_EQ(node.wait(ucp_ep_flush_nbx(ep, &plain)), UCS_OK);
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    const std::string message(1U << 20U, 'x');
    EXPECT_EQ(node.wait(UcpNode::send(busy, message, 1)), UCS_ERR_ENDPOINT_TIMEOUT);
    wait_until([&] { return node.failures.size() == 2; }, [&] { node.progress(); });
    EXPECT_EQ(node.failures, std::vector(2, UCS_ERR_ENDPOINT_TIMEOUT));
    EXPECT_TRUE(Log::has(" pid " + std::to_string(pid) + " (exe) at udp 127.0.0.1"));
    for (ucp_ep_h ep : {busy, idle}) node.wait(UcpNode::close(ep, true));
}

using UcpDeathTest = Ucp;

TEST_F(UcpDeathTest, ALossOnAnEndpointWithoutErrorHandlingEndsTheProcess) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const Variable timeout{"UCTUD_PEER_TIMEOUT", "200ms"};
    const auto lose_a_message = [] {
        prctl(PR_SET_DUMPABLE, 0);
        const UcpNode node;
        const std::string gone = UcpNode{}.address();
        ucp_ep_h ep = node.connect_plainly(gone);
        node.wait(UcpNode::send(ep, "lost", 1));
        const ucp_request_param_t plain{};
        node.wait(ucp_ep_flush_nbx(ep, &plain));
        node.progress();
    };
    EXPECT_DEATH(lose_a_message(), "aborting, as messages were lost");
}

TEST_F(Ucp, TenThousandRoundsOfConnectAndCloseLeaveMemoryFlat) {
    UcpNode client;
    UcpNode server;
    const std::string address = server.address();
    std::size_t warm = 0;
    for (int round = 0; round < 11'000 && !HasFailure(); ++round) {
        if (round == 1000) warm = heap_bytes();
        // Without error handling, UCP makes no endpoint at the server, which would stay.
        ucp_ep_h ep = client.connect_plainly(address);
        transfer(client, ep, server, 8);
        ASSERT_EQ(client.wait(UcpNode::close(ep), &server), UCS_OK);
    }
    EXPECT_LT(heap_bytes(), warm + 64 * 1024) << "7 bytes a round would be too many";
}

TEST_F(Ucp, AClientConnectsThroughAListener) {
    UcpNode server;
    UcpNode client;
    meet_at("127.0.0.1", server, client);
}

TEST_F(Ucp, AListenerWorksOnAnyOfManyNetworks) {
    if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
    const Variable all{"UCX_NET_DEVICES", nullptr};
    const Variable udp{"UCTUD_DATAPATH", "udp"};
    const TestHost host;
    host.run(
        "for n in $(seq 18); do echo link add a$n up type veth peer name b$n; echo link set b$n up;"
        "echo address add 10.1.$n.1/24 dev a$n; echo address add 10.2.$n.1/24 dev b$n; done | ip "
        "-batch -");
    host.call([] {
        UcpNode server;
        UcpNode client;
        EXPECT_LT(server.address().size(), 1000U) << "it is to fit a small packet";
        for (const char* ip : {"10.1.1.1", "10.2.18.1", "127.0.0.1"}) meet_at(ip, server, client);
    });
}

TEST_F(Ucp, ThreadsShareAWorker) {
    const UcpNode sender{UCS_THREAD_MODE_MULTI};
    const UcpNode receiver{UCS_THREAD_MODE_MULTI};
    const std::string address = receiver.address();
    const auto stream = [&](ucp_tag_t tag) {
        ucp_ep_h ep = sender.connect_plainly(address);
        for (std::size_t i = 0; i < 200; ++i) {
            std::string buffer(i * 40, 0);
            EXPECT_EQ(sender.wait(UcpNode::send(ep, pattern(i * 40, i), tag), &receiver), UCS_OK);
            const ucp_request_param_t plain{};
            EXPECT_EQ(sender.wait(ucp_ep_flush_nbx(ep, &plain), &receiver), UCS_OK);
            EXPECT_EQ(receiver.wait(receiver.receive(buffer, tag), &sender), UCS_OK);
            EXPECT_EQ(buffer, pattern(i * 40, i));
        }
        EXPECT_EQ(sender.wait(UcpNode::close(ep), &receiver), UCS_OK);
    };
    std::thread other{stream, 1};
    stream(2);
    other.join();
}

class UcpOnTwoLinks : public TwoLinksTest {
  protected:
    struct Connected {
        std::unique_ptr<UcpNode> sender, receiver;
        ucp_ep_h ep;

        ~Connected() { EXPECT_EQ(sender->wait(UcpNode::close(ep), receiver.get()), UCS_OK); }
        void transfer(const std::function<void()>& meanwhile) const {
            const std::string message = pattern(kSize, 1);
            std::string buffer(kSize, 0);
            ucs_status_ptr_t sent = UcpNode::send(ep, message, 1);
            ucs_status_ptr_t received = receiver->receive(buffer, 1);
            wait_until([&] { return ucp_request_check_status(received) != UCS_INPROGRESS; },
                       [&] { sender->progress(receiver.get()), meanwhile(); });
            EXPECT_EQ(receiver->wait(received), UCS_OK);
            EXPECT_EQ(sender->wait(sent, receiver.get()), UCS_OK);
            EXPECT_TRUE(buffer == message);
        }
    };

    [[nodiscard]] Connected connect(const UcpNode::Settings& in_code = {}) const {
        const auto open = [&] {
            return std::make_unique<UcpNode>(UCS_THREAD_MODE_SINGLE, in_code);
        };
        auto sender = here->call(open);
        auto receiver = there->call(open);
        ucp_ep_h ep = sender->connect_plainly(receiver->address());
        return {std::move(sender), std::move(receiver), ep};
    }

  private:
    Variable transports_{"UCX_TLS", "uctud"};
    Variable udp_{"UCTUD_DATAPATH", "udp"};
};

TEST_P(UcpOnTwoLinks, UsesBothAndOutlivesEither) {
    const Variable devices{"UCX_NET_DEVICES", GetParam() == 0 ? nullptr : "eth0,eth1"};
    const Connected pair = connect();
    expect_both_used_and_neither_needed([&](const auto& meanwhile) { pair.transfer(meanwhile); });
}

TEST_P(UcpOnTwoLinks, KeepsToTheOneThatIsNamedInTheEnvironmentOrInCode) {
    const bool is_in_code = GetParam() == 1;
    const Variable devices{"UCX_NET_DEVICES", is_in_code ? nullptr : "eth0"};
    connect(is_in_code ? UcpNode::Settings{{"NET_DEVICES", "eth1"}} : UcpNode::Settings{})
        .transfer([] {});
    EXPECT_GT(sent(GetParam()), kSize);
    EXPECT_LT(sent(1 - GetParam()), kSize / 1000);
}

INSTANTIATE_TEST_SUITE_P(Link, UcpOnTwoLinks, testing::Values(0, 1));

}  // namespace
}  // namespace uct_ud::test
