// The choice between verbs and UDP, with shmverbs adapters.
#include <cerrno>
#include <cstring>

#include "datapath/checks.h"
#include "datapath/port.h"
#include "shmverbs/control.h"
#include "uct_ud/device.h"

namespace uct_ud::test {
namespace {

class Selection : public testing::Test {
  protected:
    /// The datapath and the device, or the error. Sends nothing.
    static std::string open(const Config& config) {
        const Log log;
        const auto opened = open_datapath(config, log);
        if (!opened) return opened.error().message();
        return to_string((*opened)->info().kind) + (" " + (*opened)->info().device);
    }

    shmverbs::Rig rig;
};

TEST_F(Selection, AutoIsVerbsOnlyWhileAPortIsActive) {
    EXPECT_TRUE(open({}).starts_with("udp "));
    shmverbs::Adapter& adapter = rig.add();
    EXPECT_EQ(open({}), "verbs " + adapter.name() + ":1");
    adapter.set_port_active(false);
    EXPECT_TRUE(open({}).starts_with("udp "));
    EXPECT_TRUE(mentions(open({.datapath = DatapathKind::kVerbs}), {"no active RDMA port"}));
}

TEST_F(Selection, ANameDecidesTheDatapath) {
    rig.add();
    const std::string name = rig.add().name();
    EXPECT_EQ(open({.device = name}), "verbs " + name + ":1");
    EXPECT_EQ(open({.device = name + ":1"}), "verbs " + name + ":1");
    EXPECT_EQ(open({.device = "lo"}), "udp 127.0.0.1");
    EXPECT_TRUE(mentions(open({.device = name + ":2"}), {"no active RDMA port matches"}));
    EXPECT_TRUE(mentions(open({.device = "nosuch0"}), {"nosuch0", ", " + name + ":1"}));
    EXPECT_TRUE(mentions(open({.datapath = DatapathKind::kUdp, .device = name}), {"no device"}));
}

TEST_F(Selection, APortThatFailsToOpenIsAnErrorAndNotAReasonForUdp) {
    const std::string name = rig.add().name();
    for (const std::string_view function : {"ibv_open_device", "ibv_create_qp", "ibv_reg_mr"}) {
        rig.on_call(
            [&](const shmverbs::Call& call) { return call.function == function ? EIO : 0; });
        EXPECT_TRUE(mentions(open({}), {name, "cannot"})) << function;
        EXPECT_TRUE(mentions(open({.device = name}), {name, "cannot"})) << function;
    }
    rig.on_call(nullptr);
}

TEST_F(Selection, TheListHasActivePortsThenAddressesThenTheRest) {
    const std::string name = rig.add({.ports = 2}).name();
    const std::vector<DeviceInfo> devices = *list_devices({.device = "lo"});
    ASSERT_GE(devices.size(), 3U);
    EXPECT_EQ(devices[0].name, name + ":2");
    EXPECT_EQ(devices[1].datapath, DatapathKind::kUdp);
    EXPECT_EQ(devices.back().name, name + ":1");
    EXPECT_FALSE(devices.back().usable);
}

TEST_F(Selection, VerbsCanBeCapturedToo) {
    rig.add();
    const TemporaryFolder folder;
    const Config config{.datapath = DatapathKind::kVerbs, .pcap = folder / "verbs.pcap"};
    Port from{config};
    const Port to{config};
    from.aim_at(to);
    from.send({"first", "second"});
    EXPECT_EQ(to.receive(2), (Strings{"first", "second"}));
    from.send({"third"});
    ASSERT_TRUE(to.wait());
    const std::byte* const kept = to->retain(*to->poll().packets);
    EXPECT_EQ(to->poll().count, 0U);
    EXPECT_EQ(std::memcmp(kept, "third", 5), 0);
    to->release(kept);
    const std::string file = read_file(config.pcap);
    for (const char* text : {"first", "second"}) EXPECT_LT(file.find(text), file.rfind(text));
    EXPECT_EQ(rig.take_violations(), Strings{});
}

}  // namespace
}  // namespace uct_ud::test
