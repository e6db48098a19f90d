// A network that takes the trains of segmentation offload and loses them whole.
#include "datapath/udp/services.h"

namespace uct_ud::test {
namespace {

using Offload = ServicesTest;

TEST_F(Offload, PausesWhereTrainsVanish) {
    const TestHost& near = add_host();
    const TestHost& far = add_host();
    join(near, far, "eth0", 0);
    const Service& server = open(far);
    // A veth hands a train over uncut, so this rule sees it as one long packet.
    far.run(
        "nft 'table inet faults { chain in { type filter hook prerouting priority raw; "
        "meta length > 1500 drop; }; }'");
    Service& client = open(near);
    ASSERT_TRUE(transfers(client.connect(server.address()), server, 8));
    const IfaceStats stats = client.iface->stats();
    EXPECT_LT(stats.resends, stats.packets_sent / 6);
    EXPECT_TRUE(mentions(client.log(), {"pausing segmentation offload to 10.0.0.2"}));
}

TEST_F(Offload, GoesOnWhereAFewTrainsAreLost) {
    const TestHost& near = add_host();
    const TestHost& far = add_host();
    join(near, far, "eth0", 0);
    const Service& server = open(far);
    far.filter("meta length > 1500 numgen inc mod 20 == 19 drop");
    Service& client = open(near);
    ASSERT_TRUE(transfers(client.connect(server.address()), server, 8));
    EXPECT_GT(client.iface->stats().resends, 0U);
    EXPECT_FALSE(mentions(client.log(), {"pausing"}));
}

}  // namespace
}  // namespace uct_ud::test
