// The C API for settings, devices, addresses and queries.
#include <cstdlib>
#include <cstring>
#include <map>

#include "c/c_api.h"
#include "uct_ud/stats.h"

namespace uct_ud::test {
namespace {

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

std::map<std::string, std::string> settings_of(const uctud_config* config) {
    std::map<std::string, std::string> settings;
    const auto visit = [](void* arg, const uctud_setting_info* setting) {
        (*static_cast<decltype(settings)*>(arg))[setting->name] = setting->value;
    };
    EXPECT_EQ(uctud_describe_settings(config, visit, &settings, nullptr), UCTUD_OK);
    return settings;
}

TEST_F(CApi, BadSettingIsNamedAndChangesNothing) {
    EXPECT_EQ(uctud_config_set(config, "mtu", "huge", &error), UCTUD_INVALID_ARGUMENT);
    EXPECT_EQ(error.status, UCTUD_INVALID_ARGUMENT);
    EXPECT_TRUE(contains(error.message, "huge")) << error.message;
    EXPECT_EQ(uctud_config_set(config, "mtu", nullptr, &error), UCTUD_INVALID_ARGUMENT);
    EXPECT_EQ(uctud_config_set(nullptr, "mtu", "512", &error), UCTUD_INVALID_ARGUMENT);
    EXPECT_EQ(settings_of(config).at("mtu"), "1024");
}

TEST_F(CApi, SuccessClearsTheError) {
    error = {UCTUD_TIMED_OUT, "old"};
    EXPECT_EQ(uctud_config_validate(config, &error), UCTUD_OK);
    EXPECT_EQ(error.status, UCTUD_OK);
    EXPECT_STREQ(error.message, "");
}

TEST_F(CApi, NullConfigMeansTheDefaults) {
    EXPECT_EQ(uctud_config_validate(nullptr, nullptr), UCTUD_OK);
    EXPECT_EQ(settings_of(nullptr).at("datapath"), "auto");
}

TEST_F(CApi, ReadsVariablesAndReportsMisspeltOnes) {
    setenv("UCTUD_MAX_WINDOW", "33", 1);
    setenv("UCTUD_MAX_WINDOV", "34", 1);
    std::string warnings;
    const auto visit = [](void* arg, const char* text) { *static_cast<std::string*>(arg) += text; };
    EXPECT_EQ(uctud_config_read_environment(config, &error), UCTUD_OK);
    EXPECT_EQ(uctud_find_unknown_variables(visit, &warnings, &error), UCTUD_OK);
    unsetenv("UCTUD_MAX_WINDOW");
    unsetenv("UCTUD_MAX_WINDOV");
    EXPECT_EQ(settings_of(config).at("max_window"), "33");
    EXPECT_TRUE(contains(warnings, "UCTUD_MAX_WINDOV")) << warnings;
}

TEST_F(CApi, ListsTheLoopbackDevice) {
    bool found = false;
    const auto visit = [](void* arg, const uctud_device_info* device) {
        EXPECT_EQ(device->struct_size, sizeof *device);
        if (!contains(device->address, "127.0.0.1")) return;
        EXPECT_STREQ(device->datapath, "udp");
        EXPECT_STREQ(device->link_layer, "IPv4");
        *static_cast<bool*>(arg) = device->usable;
    };
    EXPECT_EQ(uctud_list_devices(config, visit, &found, &error), UCTUD_OK);
    EXPECT_TRUE(found);
}

TEST_F(CApi, FailedOpenGivesNullAndTheCause) {
    ASSERT_EQ(uctud_config_set(config, "device", "nonesuch0", nullptr), UCTUD_OK);
    uctud_iface* iface = client;
    EXPECT_EQ(uctud_iface_open(config, &iface, &error), UCTUD_NO_DEVICE);
    EXPECT_EQ(iface, nullptr);
    EXPECT_TRUE(contains(error.message, "nonesuch0")) << error.message;
    EXPECT_EQ(uctud_iface_close(iface), UCTUD_OK);
}

TEST_F(CApi, AddressSurvivesTheTripAsBytes) {
    const uctud_address sent = uctud_iface_address(server);
    uctud_address parsed;
    ASSERT_EQ(uctud_address_parse(sent.bytes, sent.size, &parsed, &error), UCTUD_OK);
    EXPECT_EQ(uctud_iface_check_reachable(client, &parsed, &error), UCTUD_OK);
    const uctud_address peer = uctud_endpoint_peer_address(endpoint);
    EXPECT_EQ(as_text({peer.bytes, peer.size}), as_text({parsed.bytes, parsed.size}));
    EXPECT_EQ(uctud_address_parse(sent.bytes, sent.size - 1, &parsed, &error),
              UCTUD_INVALID_ARGUMENT);
    EXPECT_EQ(parsed.size, 0U);
}

TEST_F(CApi, MalformedAddressIsRefusedEverywhere) {
    const uctud_address junk{.size = SIZE_MAX, .bytes = {1, 2, 3}};
    uctud_endpoint* made = endpoint;
    EXPECT_LT(uctud_iface_connect(client, &junk, &made, &error), 0);
    EXPECT_EQ(made, nullptr);
    EXPECT_LT(uctud_iface_check_reachable(client, &junk, nullptr), 0);
    EXPECT_LT(uctud_endpoint_connect(endpoint, &junk, nullptr), 0);
    EXPECT_EQ(uctud_address_format(&junk, nullptr, 0), 0U);
    EXPECT_EQ(uctud_address_iface_id(&junk), 0U);
}

TEST_F(CApi, AnEndpointHasTheIdOfItsInterface) {
    const uctud_address own = uctud_endpoint_address(endpoint);
    const uctud_address of_client = uctud_iface_address(client);
    const uctud_address of_server = uctud_iface_address(server);
    EXPECT_EQ(uctud_address_iface_id(&own), uctud_address_iface_id(&of_client));
    EXPECT_NE(uctud_address_iface_id(&own), uctud_address_iface_id(&of_server));
}

TEST_F(CApi, TextIsCutToFitAndItsWholeLengthReturned) {
    const uctud_address address = uctud_iface_address(server);
    const std::size_t length = uctud_address_format(&address, nullptr, 0);
    std::vector<char> text(length + 1, 'x');
    EXPECT_EQ(uctud_address_format(&address, text.data(), text.size()), length);
    EXPECT_EQ(std::strlen(text.data()), length);
    EXPECT_TRUE(contains(text.data(), "127.0.0.1"));
    EXPECT_EQ(uctud_address_format(&address, text.data(), 4), length);
    EXPECT_STREQ(text.data(), "udp");
    EXPECT_GT(uctud_endpoint_dump(endpoint, text.data(), 6), 5U);
    EXPECT_EQ(std::strlen(text.data()), 5U);
    EXPECT_STREQ(uctud_status_string(UCTUD_TIMED_OUT), "timed out");
}

TEST_F(CApi, CapabilitiesFitOlderAndNewerPrograms) {
    struct {
        uctud_capabilities known;
        std::size_t added_later;
    } newer{.added_later = 9};
    uctud_iface_capabilities(client, &newer.known, sizeof newer);
    EXPECT_EQ(newer.known.struct_size, sizeof newer.known);
    EXPECT_EQ(newer.added_later, 0U);
    EXPECT_STREQ(newer.known.datapath, "udp");
    EXPECT_EQ(newer.known.max_message, uctud_endpoint_max_message(endpoint));

    uctud_capabilities older{.max_message = 9};
    uctud_iface_capabilities(client, &older, offsetof(uctud_capabilities, max_message));
    EXPECT_EQ(older.mtu, 1024U);
    EXPECT_EQ(older.max_message, 9U);
}

TEST_F(CApi, CountersComeByNameAndStopAtTheCapacity) {
    std::vector<uctud_stat> stats(uctud_iface_stats(client, nullptr, 0));
    ASSERT_EQ(stats.size(), iface_stat_fields().size());
    uctud_iface_stats(client, stats.data(), stats.size());
    std::map<std::string, std::uint64_t> by_name;
    for (const auto& [name, value] : stats) by_name[name] = value;
    EXPECT_EQ(by_name.at("endpoints"), 1U);
    EXPECT_GT(by_name.at("packets_sent"), 0U);

    stats.assign(2, {});
    EXPECT_EQ(uctud_endpoint_stats(endpoint, stats.data(), 1), endpoint_stat_fields().size());
    EXPECT_STREQ(stats[0].name, endpoint_stat_fields()[0].name);
    EXPECT_EQ(stats[1].name, nullptr);
}

TEST_F(CApi, EndpointKnowsItsInterfaceAndUserData) {
    EXPECT_EQ(uctud_endpoint_iface(endpoint), client);
    EXPECT_EQ(uctud_endpoint_user_data(endpoint), nullptr);
    uctud_endpoint_set_user_data(endpoint, this);
    EXPECT_EQ(uctud_endpoint_user_data(endpoint), this);
}

}  // namespace
}  // namespace uct_ud::test
