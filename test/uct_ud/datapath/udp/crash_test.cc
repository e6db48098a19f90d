// A server in a process of its own, which is killed, stopped or hidden by a firewall.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

/// Twice what a refusal takes to end a connection.
constexpr std::chrono::milliseconds kFalseAlarm{800};

class Crash : public ServicesTest {
  protected:
    void SetUp() override {
        ServicesTest::SetUp();
        if (IsSkipped()) return;
        near = &add_host();
        far = &add_host();
        join(*near, *far, "eth0", 0);
    }
    void TearDown() override {
        if (process_ > 0) crash();
        ServicesTest::TearDown();
    }

    /// Comes before this process opens an interface, and with it a thread.
    void start_server() {
        process_ = fork();
        if (process_ == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            open(*far).listen();
            static_cast<void>(run_until([] { return false; }));
            _exit(0);
        }
        ASSERT_TRUE(run_until([&] {
            const auto found = far->call(
                [] { return Listener::resolve("127.0.0.1:7000", std::chrono::seconds{1}); });
            if (found) server = *found;
            return static_cast<bool>(found);
        }));
    }
    void crash() {
        signal(SIGKILL);
        waitpid(std::exchange(process_, 0), nullptr, 0);
    }
    void signal(int number) const { kill(process_, number); }

    /// The wait is shorter than the peer timeout.
    void expect_noticed(const Endpoint& endpoint) {
        ASSERT_TRUE(run_until([&] { return is_error(endpoint.status()); })) << endpoint.dump();
        EXPECT_TRUE(mentions(endpoint.error().message(), {"its port is closed"}));
    }

    const TestHost* near = nullptr;
    const TestHost* far = nullptr;
    Address server;

  private:
    pid_t process_ = 0;
};

TEST_F(Crash, IsNoticedByTheNextMessageOnThisHostAndOthers) {
    TestHost::join({*near, "eth1", "fd00::1/64"}, {*far, "eth1", "fd00::2/64"});
    start_server();
    const std::array endpoints{
        &open(*near).connect(server), &open(*near, {.device = "10.0.0.1"}).connect(server),
        &open(*near, {.device = "fd00::1"}).connect(server), &open(*far).connect(server)};
    for (Endpoint* endpoint : endpoints) ASSERT_TRUE(echoes(*endpoint));
    crash();
    for (Endpoint* endpoint : endpoints) ASSERT_TRUE(ask(*endpoint));
    for (const Endpoint* endpoint : endpoints) expect_noticed(*endpoint);
}

TEST_F(Crash, IsNoticedInATransferOnTwoRails) {
    join(*near, *far, "eth1", 1);
    near->run(
        "for n in 0 1; do tc qdisc add dev eth$n root tbf rate 200mbit burst 128k latency 20ms; "
        "done");
    start_server();
    Endpoint& endpoint = open(*near).connect(server);
    ASSERT_TRUE(start_transfer(endpoint, 16));
    ASSERT_TRUE(run_until([&] { return near->bytes_sent("eth1") > kMegabyte; }));
    crash();
    expect_noticed(endpoint);
}

TEST_F(Crash, IsNoticedByHundredsOfConnectionsFromAFewReports) {
    start_server();
    // Only three get in, which quote an empty message each.
    near->filter(
        "ip protocol icmp ip length != 72 drop; "
        "ip protocol icmp limit rate over 1/hour burst 3 packets drop");
    Service& client = open(*near);
    std::vector<Endpoint*> endpoints(300);
    for (Endpoint*& endpoint : endpoints)
        ASSERT_TRUE(echoes(*(endpoint = &client.connect(server))));
    crash();
    ASSERT_TRUE(ask(*endpoints[0]) && ask(*endpoints[1]) && ask(*endpoints[2]));
    run_for(std::chrono::milliseconds{100});
    for (Endpoint* endpoint : std::span{endpoints}.subspan(3)) ASSERT_TRUE(ask(*endpoint));
    for (const Endpoint* endpoint : endpoints) ASSERT_NO_FATAL_FAILURE(expect_noticed(*endpoint));
}

TEST_F(Crash, IsNoticedInAHandshake) {
    start_server();
    crash();
    expect_noticed(open(*near).connect(server));
}

TEST_F(Crash, AStoppedServerIsNoneThoughItsOtherCardAndOurOtherPortsAreRejected) {
    join(*near, *far, "eth1", 1);
    start_server();
    Service& client = open(*near);
    far->run("echo 0 >/proc/sys/net/ipv4/icmp_ratelimit");
    far->filter("iifname eth1 meta l4proto udp reject; udp sport != " + client.port() + " reject");
    Endpoint& endpoint = client.connect(server);
    ASSERT_TRUE(echoes(endpoint));
    signal(SIGSTOP);
    ASSERT_TRUE(ask(endpoint));
    run_for(kFalseAlarm);
    signal(SIGCONT);
    EXPECT_TRUE(echoes(endpoint));
}

TEST_F(Crash, OneOfTwoRailsThatBeginsToRejectIsNone) {
    join(*near, *far, "eth1", 1);
    start_server();
    Endpoint& endpoint = open(*near).connect(server);
    ASSERT_TRUE(echoes(endpoint));
    far->filter("iifname eth0 meta l4proto udp reject");
    EXPECT_TRUE(echoes(endpoint));
    run_for(kFalseAlarm);
    EXPECT_TRUE(echoes(endpoint));
}

}  // namespace
}  // namespace uct_ud::test
