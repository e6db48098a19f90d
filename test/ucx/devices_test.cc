// Which devices are listed, and which reach each other.
#include "uct_node.h"
#include "ucx/device_address.h"

namespace uct_ud::test {
namespace {

using Names = std::vector<std::string>;

class UctDevices : public UctTest {};

TEST_F(UctDevices, PortsAndNetworkInterfacesHaveTheirOwnNames) {
    start();
    const Names all = list_uct_devices();
    EXPECT_EQ(Names(all.begin(), all.begin() + 2), (Names{"shm1:1", "shm2:1"}));
    EXPECT_EQ(std::ranges::count(all, "lo"), 1);
    const Variable verbs{"UCTUD_DATAPATH", "verbs"};
    EXPECT_EQ(list_uct_devices(), (Names{"shm1:1", "shm2:1"}));
}

TEST_F(UctDevices, EveryFormOfTheDeviceSettingChoosesOne) {
    start();
    for (const auto& [setting, name] : std::map<std::string, std::string>{{"shm2", "shm2:1"},
                                                                          {"shm1:1", "shm1:1"},
                                                                          {"lo", "lo"},
                                                                          {"127.0.0.1", "lo"},
                                                                          {"lo:20000-20099", "lo"},
                                                                          {"127.0.0.0/8", "lo"}}) {
        const Variable device{"UCTUD_DEVICE", setting.c_str()};
        EXPECT_EQ(list_uct_devices(), Names{name}) << setting;
    }
}

TEST_F(UctDevices, BadSettingsAreNamedInTheLog) {
    for (const auto& [name, value] : std::map<std::string, std::string>{
             {"UCTUD_DEVICE", "nosuch0"}, {"UCTUD_PEER_TIMEOUT", "soon"}}) {
        const Variable bad{name.c_str(), value.c_str()};
        EXPECT_EQ(list_uct_devices(), Names{});
        EXPECT_TRUE(Log::has(value));
    }
    const Variable misspelt{"UCTUD_PEER_TIMEOT", "1s"};
    EXPECT_NE(list_uct_devices(), Names{});
    EXPECT_TRUE(Log::has("UCTUD_PEER_TIMEOUT"));
}

TEST_F(UctDevices, BandwidthFollowsThePort) {
    profile_a.speed_code = 32;  // 25 Gbit/s a lane
    profile_b.speed_code = 64;
    start();
    EXPECT_NEAR(a->attributes.bandwidth.shared, 100e9 / 8, 0.05 * 100e9 / 8);
    EXPECT_DOUBLE_EQ(b->attributes.bandwidth.shared, 2 * a->attributes.bandwidth.shared);
}

TEST_F(UctDevices, UdpAndVerbsDoNotReachEachOther) {
    start();
    const UctNode udp{"lo"};
    EXPECT_TRUE(a->reaches(*b));
    EXPECT_TRUE(udp.reaches(udp));
    EXPECT_FALSE(a->reaches(udp));
    EXPECT_FALSE(udp.reaches(*a));
}

TEST(DeviceAddress, OnlyPairsThatCanHaveARouteAreReachable) {
    using ucx::DeviceAddress;
    const auto on = [](std::uint8_t host, std::uint8_t network, std::uint8_t node,
                       DeviceAddress::Scope scope) {
        return DeviceAddress{
            {host}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, 0, network, node}, 96 + 23, scope};
    };
    const auto reachable = [](const DeviceAddress& one, const DeviceAddress& other) {
        const bool forward = obstacle_between(one, other) == nullptr;
        EXPECT_EQ(obstacle_between(other, one) == nullptr, forward);
        return forward;
    };
    constexpr auto kRouted = DeviceAddress::kRouted;
    constexpr auto kSubnet = DeviceAddress::kSubnet;
    constexpr auto kHost = DeviceAddress::kHost;
    EXPECT_TRUE(reachable(on(1, 0, 1, kRouted), on(2, 8, 2, kRouted)));
    EXPECT_TRUE(reachable(on(1, 2, 1, kSubnet), on(2, 3, 2, kSubnet)));
    EXPECT_FALSE(reachable(on(1, 1, 1, kSubnet), on(2, 2, 2, kRouted)));
    EXPECT_FALSE(reachable(on(1, 2, 1, kSubnet), on(2, 2, 1, kSubnet))) << "docker0 on both";
    EXPECT_TRUE(reachable(on(1, 0, 1, kHost), on(1, 0, 1, kHost)));
    EXPECT_FALSE(reachable(on(1, 0, 1, kHost), on(2, 0, 1, kHost)));
    EXPECT_FALSE(reachable(on(1, 0, 1, kHost), on(1, 8, 1, kRouted)));
}

}  // namespace
}  // namespace uct_ud::test
