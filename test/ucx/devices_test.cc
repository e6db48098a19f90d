// Which devices are listed, and which reach each other.
#include <sys/mount.h>

#include <atomic>
#include <filesystem>

#include "datapath/udp/hosts.h"
#include "ucp_node.h"
#include "uct_node.h"

namespace uct_ud::test {
namespace {

using Names = std::vector<std::string>;

class UctDevices : public UctTest {};

TEST_F(UctDevices, PortsAndNetworkInterfacesHaveTheirOwnNames) {
    start();
    const Names all = list_uct_devices();
    EXPECT_EQ(Names(all.begin(), all.begin() + 4), (Names{"verbs", "shm1:1", "shm2:1", "udp"}));
    EXPECT_EQ(std::ranges::count(all, "lo"), 1);
    const Variable verbs{"UCTUD_DATAPATH", "verbs"};
    EXPECT_EQ(list_uct_devices(), (Names{"verbs", "shm1:1", "shm2:1"}));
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

TEST_F(UctDevices, AListInEitherSettingIsSpannedByOneDevice) {
    profile_a.speed_code = profile_b.speed_code = 1;  // Slower than the processor.
    start();
    rig.add(profile_a);
    for (const auto& [setting, value, name, ports] :
         {std::tuple{"UCTUD_RAILS", "0", "verbs", 2},
          {"UCTUD_RAILS", "1", "verbs", 1},
          {"UCTUD_DEVICE", "shm1,shm2,shm3", "verbs", 3},
          {"UCX_NET_DEVICES", "shm2:1", "shm2:1", 1},
          {"UCX_NET_DEVICES", "shm3:1,shm2:1,lo", "shm2:1", 2},
          {"UCX_NET_DEVICES", "^shm1:1", "shm2:1", 2}}) {
        const Variable chosen{setting, value};
        EXPECT_EQ(list_uct_devices().front(), name) << value;
        EXPECT_DOUBLE_EQ(UctNode{name}.attributes.bandwidth.shared,
                         ports * a->attributes.bandwidth.shared)
            << value;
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

TEST_F(UctDevices, UcpUsesTwoAdaptersAndOutlivesEither) {
    const Variable transports{"UCX_TLS", "uctud"};
    const Variable verbs{"UCTUD_DATAPATH", "verbs"};
    constexpr std::size_t kSize = 8U << 20U;
    std::array<std::atomic<std::size_t>, 2> carried{};
    std::atomic<std::size_t> doomed = carried.size();
    for (std::size_t card = 0; card < carried.size(); ++card) {
        rig.add().on_send([&, card](const shmverbs::Datagram& datagram) {
            if (card == doomed && carried[card] > kSize / 8) return shmverbs::Fate::kDrop;
            carried[card] += datagram.bytes.size();
            return shmverbs::Fate::kDeliver;
        });
    }
    const std::string message = pattern(kSize, 1);
    for (const std::size_t lost : {0U, 1U}) {
        doomed = carried.size();
        UcpNode sender;
        UcpNode receiver;
        ucp_ep_h ep = sender.connect_plainly(receiver.address());
        const auto transfer = [&] {
            carried[0] = carried[1] = 0;
            std::string buffer(kSize, 0);
            ucs_status_ptr_t sent = UcpNode::send(ep, message, 1);
            EXPECT_EQ(receiver.wait(receiver.receive(buffer, 1), &sender), UCS_OK);
            EXPECT_EQ(sender.wait(sent, &receiver), UCS_OK);
            EXPECT_TRUE(buffer == message);
        };
        transfer();
        transfer();
        EXPECT_GT(std::min(carried[0].load(), carried[1].load()), kSize / 4);
        doomed = lost;
        transfer();
        EXPECT_GT(carried[lost], kSize / 8) << "it was lost in mid-transfer";
        EXPECT_EQ(sender.wait(UcpNode::close(ep), &receiver), UCS_OK);
    }
    Log::take();  // Each move is logged.
}

class UctHosts : public HostsTest {
  protected:
    Log log;
    const Variable udp{"UCTUD_DATAPATH", "udp"};
};

TEST_F(UctHosts, ALinkLocalInterfaceIsOfferedOnlyIfItIsNamed) {
    const TestHost host;
    const TestHost other;
    TestHost::join({host, "eth0", "10.1.0.1/24"}, {other, "eth0", ""});
    TestHost::join({host, "veth7", "fe80::7/64 169.254.0.7/16"}, {other, "eth1", ""});
    EXPECT_EQ(host.call(list_uct_devices), (Names{"udp", "eth0", "lo"}));
    for (const char* setting : {"UCX_NET_DEVICES", "UCTUD_DEVICE"}) {
        const Variable named{setting, "veth7"};
        EXPECT_EQ(host.call(list_uct_devices).front(), "veth7");
    }
}

TEST_F(UctHosts, AllButLoopbackReachesAnotherHost) {
    const TestHost here;
    const TestHost there;
    TestHost::join({here, "eth0", "10.1.0.1/24"}, {there, "eth0", "10.2.0.1/24"});
    for (const std::string ours : {"udp", "eth0", "lo"}) {
        for (const std::string theirs : {"udp", "eth0", "lo"}) {
            const auto node = here.call([&] { return std::make_unique<UctNode>(ours); });
            EXPECT_EQ(node->reaches(there.call([&] { return UctNode{theirs}; })),
                      ours != "lo" && theirs != "lo")
                << ours << " to " << theirs;
        }
    }
}

TEST_F(UctHosts, AnInterfaceTellsTheAddressThatItHasNow) {
    const TestHost here;
    const TestHost there;
    here.call([&] {
        const UctNode node{"udp"};
        const auto address = [&] {
            std::string bytes(node.attributes.iface_addr_len, 0);
            require(uct_iface_get_address(node.iface,
                                          reinterpret_cast<uct_iface_addr_t*>(bytes.data())));
            return bytes;
        };
        const std::string at_boot = address();
        TestHost::join({here, "eth0", "10.1.0.1/24"}, {there, "eth0", ""});
        wait_until([&] { return address() != at_boot; });
    });
}

TEST_F(UctHosts, ADeviceThatIsOneAdapterHasItsPlaceInTheMachine) {
    const TestHost host;
    std::jthread{[&] {
        ASSERT_EQ(unshare(CLONE_NEWNS), 0);
        ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
        ASSERT_EQ(mount("tmpfs", "/sys/class/net", "tmpfs", 0, nullptr), 0);
        std::filesystem::create_directories("/sys/class/net/lo/0000:3a:00.0/0000:3b:00.1/virtio0");
        std::filesystem::create_symlink("0000:3a:00.0/0000:3b:00.1/virtio0",
                                        "/sys/class/net/lo/device");
        std::array<char, 32> name{};
        const ucs_sys_device_t place = host.call([] { return place_of_uct_device("lo"); });
        EXPECT_STREQ(ucs_topo_sys_device_bdf_name(place, name.data(), name.size()), "0000:3b:00.1");
    }};
}

}  // namespace
}  // namespace uct_ud::test
