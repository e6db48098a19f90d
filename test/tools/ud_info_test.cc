#include "tools/shell.h"
#include "uct_ud/config.h"

namespace uct_ud::test {
namespace {

TEST(UdInfo, ShowsSettingsDevicesAndLimits) {
    const Outcome outcome = run("UCTUD_PEER_TIMEOUT=2000MS UCTUD_MTU=1k " UD_INFO " -d lo");
    EXPECT_EQ(outcome.exit_status, 0);
    EXPECT_EQ(outcome.err, "");
    EXPECT_TRUE(
        mentions(outcome.out,
                 {"UCTUD_PEER_TIMEOUT=2s  (default: 30s)", "udp   127.0.0.1  IPv4, MTU 1024",
                  "device           127.0.0.1", "chosen for UDP because device", "Locked memory"}));
    for (const SettingInfo& setting : *describe_settings({})) {
        EXPECT_TRUE(mentions(outcome.out, {setting.variable + "=", setting.meaning.substr(0, 20)}));
    }
}

TEST(UdInfo, JsonHasTheSameFacts) {
    if (!is_installed("jq")) GTEST_SKIP() << "no jq";
    const TemporaryFolder folder;
    const Outcome outcome =
        run("UCTUD_MTU=1k UCTUD_\xff=1 prlimit --memlock=4096 " UD_INFO " -x UDP -d lo --json");
    ASSERT_EQ(outcome.exit_status, 0) << outcome.err;
    std::ofstream{folder / "info.json"} << outcome.out;
    const std::string query = R"([keys_unsorted, .error, (.warnings | length),
        (.interface | .datapath, .mtu), .locked_memory.limit_bytes,
        (.devices[] | select(.name == "127.0.0.1") | .usable),
        (.settings[] | select(.name == "mtu") | .value, .default)])";
    EXPECT_EQ(run("jq -c '" + query + "' " + folder / "info.json").out,
              R"([["version","devices","interface","error","locked_memory","settings","advice",)"
              R"("warnings"],null,1,"udp",1024,4096,true,"1024","auto"])"
              "\n");
}

TEST(UdInfo, WarnsOfAMisspeltVariable) {
    const Outcome outcome = run("UCTUD_PEER_TIMOUT=2s " UD_INFO " -d lo");
    EXPECT_EQ(outcome.exit_status, 0);
    EXPECT_TRUE(mentions(outcome.err, {"UCTUD_PEER_TIMOUT", "did you mean UCTUD_PEER_TIMEOUT?"}));
}

TEST(UdInfo, StillListsDevicesWhenNoneOpens) {
    const Outcome text = run(UD_INFO " -d nosuch0");
    EXPECT_EQ(text.exit_status, 1);
    EXPECT_TRUE(mentions(text.out, {"127.0.0.1", "cannot be opened"}));
    const Outcome json = run(UD_INFO " -d nosuch0 --json");
    EXPECT_EQ(json.exit_status, 1);
    EXPECT_TRUE(mentions(json.out, {R"("interface": null)", R"("error": "no device)"}));
}

TEST(UdInfo, SaysWhatToDoWithoutAnRdmaDevice) {
    const Outcome outcome = run(UD_INFO " -d lo");
    if (outcome.out.find("\n  verbs ") != std::string::npos) GTEST_SKIP() << "there is a device";
    EXPECT_TRUE(mentions(outcome.out, {"There is no RDMA device", "Soft-RoCE"}));
}

TEST(UdInfo, ShowsTheChosenGidAndWeighsLockedMemory) {
    const TemporaryFolder folder;
    const Outcome outcome =
        run("prlimit --memlock=65536 env ASAN_OPTIONS=verify_asan_link_order=0 SHMVERBS_DIR=" +
            folder / "" + " SHMVERBS_PROFILE=roce LD_PRELOAD=" SHMVERBS " " UD_INFO " -x verbs");
    EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
    EXPECT_TRUE(mentions(
        outcome.out, {"verbs shm0:1  RoCE", "GID ::ffff:", "RoCE v2", "GID index", "100 Gbit/s",
                      "chosen for verbs", "limit: 64 KiB; one interface needs", "`ulimit -l`"}));
    EXPECT_EQ(outcome.out.find("only UDP works"), std::string::npos);
}

TEST(UdInfo, WritesNoCapture) {
    const TemporaryFolder folder;
    EXPECT_EQ(run("UCTUD_PCAP=" + folder / "x" + " " UD_INFO " -d lo").exit_status, 0);
    EXPECT_FALSE(std::filesystem::exists(folder / "x"));
}

TEST(UdInfo, ABadCommandLineOrAClosedOutputFails) {
    EXPECT_EQ(run(UD_INFO " --bogus").exit_status, 2);
    EXPECT_EQ(run(UD_INFO " -x tcp").exit_status, 1);
    EXPECT_EQ(run("sh -c '" UD_INFO " -d lo >&-'").exit_status, 1);
}

TEST(UdInfo, TheManPageHasEveryOption) {
    std::string page = read_file(SOURCE_DIR "/tools/ud_info/ud_info.1");
    std::erase(page, '\\');
    int options = 0;
    for (const std::string& line : lines_of(run(UD_INFO " --help").out)) {
        if (!line.starts_with("  -")) continue;
        const std::size_t start = line.find("--");
        EXPECT_TRUE(mentions(page, {line.substr(start, line.find(' ', start) - start)}));
        ++options;
    }
    EXPECT_GE(options, 5);
}

}  // namespace
}  // namespace uct_ud::test
