// Opening and listing, on the network interfaces of this host.
#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

#include "datapath/checks.h"
#include "datapath/port.h"
#include "uct_ud/device.h"

namespace uct_ud::test {
namespace {

Error failure(const Config& config) {
    const Log log;
    const auto opened = open_datapath(config, log);
    return opened ? Error{} : opened.error();
}

TEST(Open, AutoWithANetworkInterfaceIsUdp) {
    const Port port{{.device = "lo", .mtu = 1000, .tx_queue_depth = 9, .rx_queue_depth = 10}};
    const DatapathInfo& info = port->info();
    EXPECT_EQ(info.kind, DatapathKind::kUdp);
    EXPECT_EQ(info.device, "127.0.0.1");
    EXPECT_EQ(info.address.mtu, 1000U);
    EXPECT_EQ(info.max_inline, 1000U);
    EXPECT_EQ(info.tx_depth, 9U);
    EXPECT_EQ(info.rx_depth, 10U);
    EXPECT_EQ(info.rx_spares, 0U);
    EXPECT_FALSE(info.needs_registration);
    EXPECT_EQ(fcntl(port.fd(), F_GETFD), FD_CLOEXEC);
}

TEST(Open, AWrongNameListsTheDevicesOfBothDatapaths) {
    const Error error = failure({.device = "nosuch0"});
    EXPECT_EQ(error.status(), Status::kNoDevice);
    EXPECT_TRUE(mentions(error.message(), {"nosuch0", "UCTUD_DEVICE", " = ", "RDMA ports here"}));
}

TEST(Open, AskingForVerbsNeverGivesUdp) {
    EXPECT_EQ(failure({.datapath = DatapathKind::kVerbs, .device = "lo"}).status(),
              Status::kNoDevice);
}

TEST(Open, APortInUseIsAnErrorUntilItIsClosed) {
    auto first = std::make_unique<Port>();
    const std::string device = "127.0.0.1:" + std::to_string(first->address().port);
    EXPECT_TRUE(
        mentions(failure({.device = device}).message(), {device, "in use", "another port"}));
    first.reset();
    EXPECT_EQ(describe(Port{{.device = device}}.address()).data(), "udp " + device);
}

TEST(Open, RunningOutOfDescriptorsNamesTheLimit) {
    rlimit original{};
    getrlimit(RLIMIT_NOFILE, &original);
    const rlimit none{.rlim_cur = 0, .rlim_max = original.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
    const Error error = failure(udp_config());
    setrlimit(RLIMIT_NOFILE, &original);
    EXPECT_EQ(error.status(), Status::kLimitReached);
    EXPECT_TRUE(mentions(error.message(), {"ulimit -n"}));
}

TEST(Open, AUdpDomainLendsItsDeviceToEachDatapath) {
    EXPECT_EQ(open_domain({.device = "nosuch0"}).status(), Status::kNoDevice);
    const auto domain = open_domain({.device = "127.0.0.7"});
    ASSERT_TRUE(domain);
    const Log log;
    const auto datapath = open_datapath(**domain, {}, log);
    ASSERT_TRUE(datapath);
    EXPECT_EQ((*datapath)->info().device, "127.0.0.7");
}

TEST(Open, AUdpDomainWithoutADeviceLetsEachDatapathNameOne) {
    const auto domain = open_domain({.datapath = DatapathKind::kUdp});
    ASSERT_TRUE(domain);
    const Log log;
    const auto datapath = open_datapath(**domain, {.device = "127.0.0.7"}, log);
    ASSERT_TRUE(datapath);
    EXPECT_EQ((*datapath)->info().device, "127.0.0.7");
}

TEST(ListDevices, MarksWhatTheDeviceSettingChooses) {
    const auto devices = list_devices({.device = "127.0.0.7"});
    ASSERT_TRUE(devices);
    ASSERT_EQ(std::ranges::count_if(*devices, &DeviceInfo::chosen), 1);
    EXPECT_EQ(std::ranges::find_if(*devices, &DeviceInfo::chosen)->card, "lo");
}

TEST(ListDevices, ShowsLoopbackUnderANameThatOpens) {
    const auto devices = list_devices({.mtu = 512});
    ASSERT_TRUE(devices);
    EXPECT_TRUE(std::ranges::is_partitioned(*devices, &DeviceInfo::usable));
    const auto loopback = std::ranges::find(*devices, "127.0.0.1", &DeviceInfo::address);
    ASSERT_NE(loopback, devices->end());
    EXPECT_TRUE(loopback->usable);
    EXPECT_EQ(loopback->link_layer, "IPv4");
    EXPECT_EQ(loopback->mtu, 512U);
    EXPECT_FALSE(failure({.datapath = loopback->datapath, .device = loopback->name}));
}

TEST(ListDevices, RefusesABadSetting) {
    EXPECT_EQ(list_devices({.mtu = 1}).status(), Status::kInvalidArgument);
}

}  // namespace
}  // namespace uct_ud::test
