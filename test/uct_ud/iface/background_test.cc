// The background thread that an interface has by default, as a guest in a real process.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "iface/node.h"

namespace uct_ud::test {
namespace {

Config default_config() { return {.datapath = DatapathKind::kUdp, .device = "127.0.0.1"}; }

/// The value of one line of /proc's status, for each background thread.
std::vector<std::string> thread_status(const std::string& field) {
    std::vector<std::string> values;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::ifstream status{task.path() / "status"};
        std::string line;
        if (!std::getline(status, line) || !line.ends_with("uctud-progress")) continue;
        while (std::getline(status, line)) {
            if (line.starts_with(field)) values.push_back(line.substr(field.size() + 2));
        }
    }
    return values;
}

TEST(BackgroundThread, BlocksEverySignalThatAnApplicationHandles) {
    const Node node{default_config()};
    const auto masks = thread_status("SigBlk");
    ASSERT_EQ(masks.size(), 1U);
    for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGRTMIN + 1}) {
        EXPECT_EQ(std::stoull(masks[0], nullptr, 16) >> (signal - 1) & 1U, 1U) << signal;
    }
}

TEST(BackgroundThread, CanBeTurnedOff) {
    Config config = default_config();
    config.background_progress = false;
    const Node node{config};
    EXPECT_TRUE(thread_status("State").empty());
}

TEST(BackgroundThread, StopsWakingOnceThereIsNothingToDoAndWakesForTheNextSend) {
    Node a{default_config()};
    Node b{default_config()};
    Endpoint& endpoint = a.connect(b->address());
    ASSERT_TRUE(stream(a, endpoint, 0, 10, {&a, &b}));
    const auto is_silent = [] {
        const auto before = thread_status("voluntary_ctxt_switches");
        std::this_thread::sleep_for(400ms);
        return before.size() == 2 && before == thread_status("voluntary_ctxt_switches");
    };
    ASSERT_TRUE(run_until({}, is_silent));

    a->begin_batch();  // only a progress call posts this message
    ASSERT_EQ(a.send(endpoint, 0), Status::kOk);
    EXPECT_TRUE(run_until({&b}, [&] { return b.received[0] == 11; }));
}

TEST(BackgroundThread, AcceptsANewcomerWhileAHandlerRuns) {
    Node client;
    Node server{default_config()};
    Endpoint& endpoint = client.connect(server->address());
    ASSERT_TRUE(stream(client, endpoint, 0, 1, {&client, &server}));
    const Node newcomer;
    server.on_message = [&](Message& /*message*/) {
        const Endpoint& late = newcomer.connect(server->address());
        EXPECT_TRUE(run_until({&newcomer}, [&] { return late.connected(); }));
    };
    ASSERT_EQ(client.send(endpoint, 0), Status::kOk);
    ASSERT_TRUE(run_until({&server}, [&] { return server.received[0] == 2; }));
    EXPECT_EQ(endpoint.status(), Status::kOk) << endpoint.error().message();
}

}  // namespace
}  // namespace uct_ud::test
