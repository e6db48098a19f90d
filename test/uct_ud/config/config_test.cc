#include "uct_ud/config.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "uct_ud/config/settings.h"

namespace uct_ud {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

Config with(std::string_view name, std::string_view value) {
    Config config;
    const Error error = config.set(name, value);
    EXPECT_FALSE(error) << error.message();
    return config;
}

Strings values(const Config& config) {
    Strings all;
    for (const SettingInfo& setting : *describe_settings(config)) all.push_back(setting.value);
    return all;
}

void expect_refused(const char* name, const std::vector<std::string_view>& bad_values) {
    for (const std::string_view value : bad_values) {
        Config config;
        EXPECT_EQ(config.set(name, value).status(), Status::kInvalidArgument) << name << value;
        EXPECT_EQ(values(config), values({}));
    }
}

std::string read_source(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream{SOURCE_DIR "/" + path}.rdbuf();
    return text.str();
}

TEST(Settings, DefaultsAreValid) { EXPECT_FALSE(Config{}.validate()); }

TEST(Settings, NamesForgiveCaseDashesAndThePrefix) {
    for (const char* name : {"peer_timeout", " Peer-Timeout ", "UCTUD_PEER_TIMEOUT"}) {
        EXPECT_EQ(with(name, "2s").peer_timeout, 2s) << name;
    }
}

TEST(Settings, DurationsTakeAnyUnit) {
    const std::map<std::string, std::chrono::nanoseconds> cases{
        {"7ns", 7ns},   {"20 US", 20us}, {"3\u00b5s", 3us}, {" 1.5ms ", 1500us},
        {"2 Sec", 2s},  {"2", 2s},       {".25", 250ms},    {"1e3ms", 1s},
        {"5min", 5min}, {"24h", 24h},    {"0", 0s},         {"OFF", 0s}};
    for (const auto& [text, duration] : cases) EXPECT_EQ(with("linger", text).linger, duration);
    expect_refused("linger", {"", "s", "-1s", "2 weeks", "1,5s", "nan", "inf", "1e400", "1e30h",
                              "0.1ns", "24.001h", "1s 2"});
    expect_refused("peer_timeout", {"0", "off", "999us"});
}

TEST(Settings, NumbersTakeMultiplesAndHex) {
    EXPECT_EQ(with("mtu", "4K").mtu, 4096U);
    EXPECT_EQ(with("mtu", " 1 KiB").mtu, 1024U);
    EXPECT_EQ(with("max_offers", "2m").max_offers, 2U << 20U);
    EXPECT_EQ(with("pkey", "0X7fFb").pkey, 0x7ffbU);
    EXPECT_EQ(with("gid_index", "Auto").gid_index, -1);
    EXPECT_EQ(with("gid_index", "-1").gid_index, -1);
    EXPECT_EQ(with("mtu", "0").mtu, 0U);
    expect_refused("gid_index", {"", "-2", "0x-1", "0x", "1.5", "1x", "4294967297",
                                 "99999999999999999999", "18014398509481984k"});
    expect_refused("max_window", {"auto"});
}

TEST(Settings, SwitchesAndChoicesTakeWords) {
    for (const char* on : {"1", "ON", "Yes", "y", "true"}) {
        EXPECT_TRUE(with("signal_all", on).signal_all);
    }
    for (const char* off : {"0", "off", "NO", "n", "False"}) {
        EXPECT_FALSE(with("udp_offload", off).udp_offload);
    }
    EXPECT_EQ(with("datapath", " UDP").datapath, DatapathKind::kUdp);
    EXPECT_EQ(with("datapath", "verbs").datapath, DatapathKind::kVerbs);
    EXPECT_EQ(with("thread_mode", "Safe").thread_mode, ThreadMode::kSafe);
    expect_refused("signal_all", {"", "2", "maybe"});
    expect_refused("datapath", {"", "1", "tcp"});
}

TEST(Settings, TextKeepsItsCaseAndRefusesNul) {
    EXPECT_EQ(with("pcap", " My File.pcap ").pcap, "My File.pcap");
    expect_refused("device", {std::string_view{"lo\0x", 4}});
    EXPECT_TRUE((Config{.pcap = std::string{"a\0b", 3}}).validate());
}

TEST(Settings, RangesEndWhereTheLibraryNeedsThemTo) {
    const std::map<std::string, std::pair<std::int64_t, std::int64_t>> ranges{
        {"tx_buffers", {8, 1 << 20}},    {"rx_spare_buffers", {2, 1 << 20}},
        {"rx_headroom", {0, 1024}},      {"tx_queue_depth", {4, 65536}},
        {"rx_queue_depth", {4, 65536}},  {"max_window", {1, 1024}},
        {"max_endpoints", {1, 1 << 20}}, {"max_half_open", {1, 1 << 20}},
        {"max_offers", {1, UINT32_MAX}}, {"mtu", {256, 8192}},
        {"service_level", {0, 15}},      {"traffic_class", {0, 255}}};
    for (const auto& [name, range] : ranges) {
        EXPECT_FALSE(with(name, std::to_string(range.first)).validate());
        EXPECT_FALSE(with(name, std::to_string(range.second)).validate());
        expect_refused(name.c_str(),
                       {std::to_string(range.first - 1), std::to_string(range.second + 1)});
    }
}

TEST(Settings, AnErrorNamesTheVariableTheValueAndWhatIsAllowed) {
    EXPECT_STREQ(Config{}.set("datapath", "tcp").message(),
                 R"(datapath (UCTUD_DATAPATH) cannot be "tcp": use auto, verbs or udp)");
    EXPECT_STREQ(Config{.mtu = 100}.validate().message(),
                 R"(mtu (UCTUD_MTU) cannot be "100": use auto or a number from 256 to 8192)");
    EXPECT_STREQ(Config{.linger = -5ms}.validate().message(),
                 R"(linger (UCTUD_LINGER) cannot be "-5ms": use auto or a time from 0 to 24h)");
    EXPECT_STREQ(Config{.thread_mode = ThreadMode{9}}.validate().message(),
                 R"(thread_mode (UCTUD_THREAD_MODE) cannot be "9": use single or safe)");
    const Error long_value = Config{}.set("signal_all", std::string(5000, 'x'));
    EXPECT_TRUE(std::string_view{long_value.message()}.ends_with("use on or off"));
}

TEST(Settings, AnUnknownNameGetsASuggestion) {
    EXPECT_STREQ(Config{}.set("max_windwo", "1").message(),
                 R"(there is no setting "max_windwo": did you mean max_window? )"
                 "ud_info lists them all");
    EXPECT_TRUE(Config{}.set("", "1"));
}

TEST(Settings, EachDescribedValueSetsItsOwnFieldAndNoOther) {
    const Strings defaults = values({});
    for (std::size_t i = 0; i < all_settings().size(); ++i) {
        const Setting& setting = all_settings()[i];
        Config changed;
        if (setting.kind == Setting::Kind::kText) {
            changed.*setting.text = "x";
        } else {
            setting.put(changed, setting.get({}) == setting.most ? setting.least : setting.most);
        }
        const SettingInfo info = (*describe_settings(changed))[i];
        EXPECT_NE(info.value, info.default_value);
        Strings expected = defaults;
        expected[i] = info.value;
        EXPECT_EQ(values(with(info.name, info.value)), expected);
        EXPECT_EQ(values(with(info.variable, info.default_value)), defaults);
    }
}

TEST(Settings, DatapathsHaveNames) {
    EXPECT_STREQ(to_string(DatapathKind::kAuto), "auto");
    EXPECT_STREQ(to_string(DatapathKind::kVerbs), "verbs");
    EXPECT_STREQ(to_string(DatapathKind::kUdp), "udp");
    EXPECT_STREQ(to_string(DatapathKind{7}), "unknown");
}

TEST(Settings, EveryFieldOfConfigIsOne) {
    const std::string header = read_source("include/uct_ud/config.h");
    std::istringstream lines{header.substr(header.find("struct Config {"))};
    Strings fields;
    for (std::string line; std::getline(lines, line) && line != "};";) {
        if (!line.ends_with(';') || line.find_first_of("(/") != std::string::npos) continue;
        std::string type;
        std::string name;
        std::istringstream{line} >> type >> name;
        fields.push_back(name.substr(0, name.find_first_of("{;")));
    }
    Strings names;
    for (const Setting& setting : all_settings()) names.emplace_back(setting.name);
    EXPECT_EQ(fields, names);
}

TEST(Settings, TheManualHasTheSameTable) {
    std::string table = "| Variable | Default | Allowed | Meaning |\n|---|---|---|---|\n";
    for (const Setting& setting : all_settings()) {
        const bool text = setting.kind == Setting::Kind::kText;
        table += "| `" + setting.variable() + "` | " + (text ? "empty" : setting.format({})) +
                 " | " + (text ? "text" : setting.allowed()) + " | " +
                 std::string{setting.meaning} + " |\n";
    }
    EXPECT_NE(read_source("docs/settings.md").find(table + "\n"), std::string::npos)
        << "docs/settings.md should have:\n"
        << table;
}

class Variables : public testing::Test {
  protected:
    void SetUp() override { set({}); }
    void TearDown() override { environ = original_; }

    void set(Strings assignments) {
        assignments_ = std::move(assignments);
        pointers_.clear();
        for (std::string& assignment : assignments_) pointers_.push_back(assignment.data());
        pointers_.push_back(nullptr);
        environ = pointers_.data();
    }

  private:
    char** original_ = environ;
    Strings assignments_;
    std::vector<char*> pointers_;
};

TEST_F(Variables, OverrideOnlyWhatTheySet) {
    set({"UCTUD_PEER_TIMEOUT=250 MS", "UCTUD_MTU=", "UCTUD_DEVICE= "});
    Config config{.device = "lo", .mtu = 512, .max_window = 7};
    ASSERT_FALSE(config.read_environment());
    EXPECT_EQ(values(config),
              values({.device = "lo", .mtu = 512, .peer_timeout = 250ms, .max_window = 7}));
}

TEST_F(Variables, OneBadValueChangesNothing) {
    set({"UCTUD_DATAPATH=udp", "UCTUD_PEER_TIMEOUT=soon"});
    Config config;
    EXPECT_STREQ(
        config.read_environment().message(),
        R"(peer_timeout (UCTUD_PEER_TIMEOUT) cannot be "soon": use a time from 1ms to 24h)");
    EXPECT_EQ(values(config), values({}));
}

TEST_F(Variables, MisspeltOnesAreFoundWithTheNearest) {
    set({"UCTUD_MTU=512", "PATH=/bin", "UCTUD_PEER_TIMEOTU=1", "uctud_mtu=1", "UCTUD_WINDOW=4"});
    const std::string middle = " is not a setting and has no effect: did you mean ";
    EXPECT_EQ(*find_unknown_variables(),
              (Strings{"UCTUD_PEER_TIMEOTU" + middle + "UCTUD_PEER_TIMEOUT?",
                       "uctud_mtu" + middle + "UCTUD_MTU?",
                       "UCTUD_WINDOW" + middle + "UCTUD_MAX_WINDOW?"}));
}

TEST_F(Variables, MayBeClearedAltogether) {
    environ = nullptr;
    EXPECT_TRUE(find_unknown_variables()->empty());
    EXPECT_FALSE(Config{}.read_environment());
}

}  // namespace
}  // namespace uct_ud
