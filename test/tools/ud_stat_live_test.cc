// ud_stat asks interfaces that run, and reads what they leave.
#include <sys/un.h>

#include <thread>

#include "common/stat_socket.h"
#include "iface/child.h"
#include "iface/node.h"
#include "tools/ud_stat.h"

namespace uct_ud::test {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kTag = 1;

Config threaded() {
    Config config = loopback_config();
    config.background_progress = true;
    return config;
}

std::string own_pid() { return "-p " + std::to_string(getpid()); }

Json interface_of(const Json& report, const Node& node) {
    for (const Json& each : report["interfaces"]) {
        if (each["address"] == node->address().to_string()) return each;
    }
    throw std::runtime_error{"it is not in " + report.dump()};
}

/// The descriptors of this process by which ud_stat connects.
std::vector<fs::path> doors() {
    std::vector<fs::path> found;
    for (const fs::path& entry :
         fs::directory_iterator{"/proc/" + std::to_string(getpid()) + "/fd"}) {
        std::error_code closed;
        if (fs::read_symlink(entry, closed).native().starts_with(kStatSocketPrefix))
            found.push_back(entry);
    }
    return found;
}

FileDescriptor connect_to(const fs::path& door) {
    FileDescriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    sockaddr_un address{.sun_family = AF_UNIX};
    door.native().copy(address.sun_path, sizeof address.sun_path - 1);
    const bool works =
        connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
    return works ? std::move(socket) : FileDescriptor{};
}

/// Runs `step` over and over on a thread of its own, for the life of a scope.
std::jthread repeat(std::function<void()> step) {
    return std::jthread{[step = std::move(step)](const std::stop_token& stop) {
        while (!stop.stop_requested()) step();
    }};
}

class LiveStat : public testing::Test {
  protected:
    void SetUp() override { ASSERT_TRUE(stream(a, endpoint, kTag, 100, {&a, &b})); }

    void expect_traffic_shown() {
        const Json report = ud_stat_json(own_pid());
        const Json own = interface_of(report, a);
        EXPECT_EQ(own["pid"], getpid());
        EXPECT_EQ(own["stats"]["messages_sent"], 100);
        ASSERT_EQ(own["peers"].size(), 1U);
        const Json& peer = own["peers"][0];
        EXPECT_EQ(peer["host"], own["host"]);
        EXPECT_EQ(peer["program"], "ud_stat_test");
        EXPECT_EQ(peer["address"], b->address().to_string());
        EXPECT_EQ(peer["stats"]["bytes_sent"], bytes_sent);
        EXPECT_EQ(
            peer["links"],
            Json::parse(
                R"([{"from":"127.0.0.1","to":"127.0.0.1","state":"active","paths":1,"resends":0}])"));
        EXPECT_EQ(interface_of(report, b)["peers"][0]["stats"]["messages_received"], 100);
        EXPECT_EQ(report["findings"], Json::array());
    }

    static std::size_t count_bytes() {
        std::size_t sum = 0;
        for (std::uint32_t i = 0; i < 100; ++i) sum += numbered_message(kTag, i).size();
        return sum;
    }

    Node a{threaded()};
    Node b{threaded()};
    Endpoint& endpoint = a.connect(b->address());
    const std::size_t bytes_sent = count_bytes();
};

TEST_F(LiveStat, AnswersWhileTheProgramComputes) { expect_traffic_shown(); }

TEST_F(LiveStat, AnswersWhileTheProgramSpins) {
    const auto spinner = repeat([this] { a->progress(); });
    expect_traffic_shown();
}

TEST_F(LiveStat, AnswersWhileTheProgramSleeps) {
    const auto sleeper = repeat([this] { a.progress_or_sleep(200ms); });
    expect_traffic_shown();
}

TEST_F(LiveStat, AnswersWhileAHandlerRuns) {
    Json seen;
    b.on_message = [&](Message& /*message*/) { seen = ud_stat_json(own_pid()); };
    ASSERT_TRUE(stream(a, endpoint, kTag, 1, {&a, &b}));
    EXPECT_EQ(interface_of(seen, b)["stats"]["messages_received"], 101);
}

TEST_F(LiveStat, AnswersWhileEndpointsComeAndGoAndLosesNoMessage) {
    {
        const auto churn = repeat([this] {
            Endpoint& brief = a.connect(b->address());
            EXPECT_TRUE(stream(a, brief, kTag, 20, {&a, &b}));
            EXPECT_FALSE(is_error(brief.close()));
        });
        const Outcome watched = ud_stat("--watch -n 10ms -c 20 " + own_pid());
        EXPECT_EQ(watched.err, "");
        EXPECT_EQ(std::ranges::count(lines_of(watched.out), "No fault found."), 20);
    }
    EXPECT_EQ(b.received[kTag], a.sent[kTag]);
}

TEST_F(LiveStat, ShowsATableAndNoSecret) {
    const Outcome table = ud_stat("-p ud_stat_test,none " + own_pid());
    EXPECT_TRUE(mentions(table.out, {"No fault found.", "sent 100 messages", "LOSS OUT",
                                     "(ud_stat_test)", "127.0.0.1>127.0.0.1 x1"}));
    std::string report;
    for (const fs::path& door : doors()) {
        const FileDescriptor reader = connect_to(door);
        for (char letter = 0; read(reader.get(), &letter, 1) == 1;) report += letter;
    }
    ASSERT_TRUE(mentions(report, {b->address().to_string()}));
    std::vector secrets{std::to_string(a->address().iface_id()),
                        std::to_string(b->address().iface_id())};
    for (const std::string& line : lines_of(endpoint.dump())) {
        if (line.starts_with("id: ") || line.starts_with("remote_id: "))
            secrets.push_back(line.substr(line.find(' ') + 1));
    }
    ASSERT_EQ(secrets.size(), 4U);
    for (const std::string& secret : secrets) EXPECT_FALSE(mentions(report, {secret}));
}

TEST_F(LiveStat, AFilterThatMatchesNothingSaysSo) {
    const Outcome outcome = ud_stat("-p no-such-program");
    EXPECT_EQ(outcome.exit_status, 1);
    EXPECT_TRUE(mentions(outcome.err, {"found no interface"}));
    EXPECT_EQ(ud_stat("--watch -c 1 -p no-such-program").exit_status, 1);
}

TEST_F(LiveStat, APeerThatIsHeardButCannotHearIsAFault) {
    Endpoint* back = nullptr;
    ASSERT_EQ(b->endpoints({&back, 1}), 1U);
    b.lose_incoming(1);
    ASSERT_EQ(a.send(endpoint, kTag), Status::kOk);
    ASSERT_EQ(b.send(*back, kTag), Status::kOk);
    std::this_thread::sleep_for(1500ms);
    const Json report = ud_stat_json(own_pid());
    EXPECT_GT(interface_of(report, a)["peers"][0]["unanswered_ns"], 1'000'000'000);
}

TEST_F(LiveStat, AWatchKeepsItsTopOnTheTerminal) {
    if (!is_installed("script")) GTEST_SKIP() << "no script";
    const std::string watch = "stty rows 5 cols 300; " UD_STAT " --watch -c 1 " + own_pid();
    const std::vector lines = lines_of(run("script -qec '" + watch + "' /dev/null </dev/null").out);
    ASSERT_EQ(lines.size(), 4U);
    EXPECT_TRUE(mentions(lines[0], {"No fault found."}));
}

TEST_F(LiveStat, AForkedChildIsNotTakenForItsParent) {
    const Child child{[](Child& /*self*/) { pause(); }};
    const Outcome outcome = ud_stat("-p " + std::to_string(child.pid()));
    EXPECT_TRUE(mentions(outcome.err, {"found no interface"}));
}

TEST_F(LiveStat, AnotherUserSeesNothingAndCannotConnect) {
    const std::string as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ";
    if (run(as_nobody + "true").exit_status != 0) GTEST_SKIP() << "only root can be another user";
    // The build may be where that user cannot read.
    const TemporaryFolder folder;
    fs::permissions(folder / "", fs::perms::others_exec, fs::perm_options::add);
    fs::copy_file(UD_STAT, folder / "ud_stat");
    fs::copy_file(LIBRARY, folder / fs::path{LIBRARY}.filename());
    const Outcome outcome =
        run("LD_LIBRARY_PATH=" + folder / " " + as_nobody + folder / "ud_stat --json " + own_pid());
    EXPECT_EQ(Json::parse(outcome.out)["interfaces"], Json::array());
    const std::vector<fs::path> ours = doors();
    ASSERT_EQ(ours.size(), 2U);
    Child other{[&](Child& /*self*/) {
        ASSERT_EQ(setuid(65534), 0);
        EXPECT_FALSE(connect_to(ours[0]));
    }};
    ASSERT_TRUE(run_until({&a}, [&] { return other.has_ended(); }));
    EXPECT_TRUE(other.succeeded());
}

TEST_F(LiveStat, ReadersThatStallHoldUpNeitherTheJobNorOthersNorTheClose) {
    constexpr std::size_t kMany = 5000;
    for (std::size_t i = 1; i < kMany; ++i) ASSERT_TRUE(a->create_endpoint());
    std::vector<FileDescriptor> stalled;
    for (const fs::path& door : doors()) {
        stalled.push_back(connect_to(door));
        char first = 0;
        ASSERT_EQ(read(stalled.back().get(), &first, 1), 1);
    }
    EXPECT_TRUE(stream(a, endpoint, kTag, 1000, {&a, &b}));
    EXPECT_EQ(interface_of(ud_stat_json(own_pid()), a)["peers"].size(), kMany);
    const Json top = interface_of(ud_stat_json("--top 1 " + own_pid()), a);
    EXPECT_EQ(top["peers"].size(), 1U);
    EXPECT_EQ(top["unlisted_peers"], kMany - 1);
    a.iface.reset();
    EXPECT_EQ(doors().size(), 1U);
}

TEST(StoppedJob, IsNamedByItsPeerAndLeavesNothingWhenKilled) {
    Child child{[](Child& self) {
        const Node node{threaded()};
        ASSERT_EQ(doors().size(), 1U);
        EXPECT_TRUE(fs::read_symlink(doors()[0]).native().ends_with(" (deleted)"));
        if (!testing::Test::HasFailure()) self.tell(node->address());
        while (node.progress_or_sleep()) continue;
    }};
    Node a{threaded()};
    Endpoint& endpoint = a.connect(child.address());
    ASSERT_TRUE(stream(a, endpoint, kTag, 1, {&a}));
    child.freeze();
    ASSERT_EQ(a.send(endpoint, kTag), Status::kOk);
    const std::string pid = std::to_string(child.pid());
    const Outcome stopped = ud_stat("-p " + pid);
    EXPECT_EQ(stopped.exit_status, 1);
    EXPECT_TRUE(mentions(stopped.err, {"cannot ask pid " + pid, "stopped"}));
    EXPECT_TRUE(
        mentions(ud_stat(own_pid()).out, {"Fault: ", "does not answer", "with pid " + pid,
                                          "an acknowledgement from the peer, in vain for"}));
    child.kill();
    EXPECT_TRUE(mentions(ud_stat("-p " + pid).err, {"found no interface"}));
}

TEST(StatsDirectory, GetsAFileForEachInterfaceWithThePeersThatItHasClosed) {
    const TemporaryFolder folder;
    Config config = loopback_config();
    config.stats_dir = folder / "made/for it";
    Json peer;
    {
        Node a{config};
        Node b{config};
        b.lose_incoming(0.2);
        Endpoint& endpoint = a.connect(b->address());
        ASSERT_TRUE(stream(a, endpoint, kTag, 1000, {&a, &b}));
        ASSERT_FALSE(is_error(endpoint.close()));
        ASSERT_TRUE(run_until({&a, &b}, [&] { return a->stats().endpoints == 0; }));
        const Address address = a->address();
        a.iface.reset();
        const Json one = ud_stat_json("'" + config.stats_dir + "'")["interfaces"];
        ASSERT_EQ(one.size(), 1U);
        EXPECT_EQ(one[0]["address"], address.to_string());
        peer = one[0]["peers"].at(0);
    }
    EXPECT_EQ(peer["state"], "closed");
    EXPECT_EQ(peer["stats"]["messages_sent"], 1000);
    const Json both = ud_stat_json("'" + config.stats_dir + "'");
    EXPECT_EQ(both["interfaces"].size(), 2U);
    EXPECT_EQ(both["findings"].at(0)["symptom"], "loss");
    for (const fs::path& file : fs::directory_iterator{config.stats_dir}) {
        EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
        EXPECT_EQ(Json::parse(read_file(file)).flatten().size(),
                  ud_stat_json("'" + file.string() + "'")["interfaces"].flatten().size())
            << "the library writes what the tool does";
    }
}

TEST(StatsDirectory, ThatCannotBeMadeFailsTheOpen) {
    Config config = loopback_config();
    config.stats_dir = "/dev/null/stats";
    const auto opened = Iface::open(config);
    ASSERT_FALSE(opened);
    EXPECT_TRUE(mentions(opened.error().message(),
                         {"/dev/null/stats", "Not a directory", "UCTUD_STATS_DIR"}));
}

TEST(StatsDirectory, ThatHasGoneIsLogged) {
    const TemporaryFolder folder;
    Config config = loopback_config();
    config.stats_dir = folder / "stats";
    std::string log;
    Node node{config};
    node->set_log_handler(
        LogLevel::kWarning,
        [](void* arg, LogLevel, const char* text) { *static_cast<std::string*>(arg) += text; },
        &log);
    fs::remove(config.stats_dir);
    node.iface.reset();
    EXPECT_TRUE(mentions(log, {"cannot write the statistics", "No such file"}));
}

TEST(StatsDirectory, KeepsAnyNameAsText) {
    const TemporaryFolder folder;
    Config config = loopback_config();
    config.stats_dir = folder / "";
    std::string name = "a\"b\\c\x1b\n\xff";
    char* const before = std::exchange(program_invocation_short_name, name.data());
    {
        Node a{config};
        program_invocation_short_name = before;
        ASSERT_TRUE(stream(a, a.connect(a->address()), kTag, 1, {&a}));
    }
    const Json own = ud_stat_json(folder / "")["interfaces"].at(0);
    EXPECT_EQ(own["program"], "a\"b\\c???");
    EXPECT_EQ(own["peers"].at(0)["program"], "a\"b\\c???");
}

}  // namespace
}  // namespace uct_ud::test
