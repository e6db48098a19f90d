// Which address a name means, and which peers it can reach. Nothing is sent.
#include "datapath/checks.h"
#include "datapath/port.h"
#include "uct_ud/datapath/udp/local_network.h"

namespace uct_ud::test {
namespace {

IpAddress ip(const std::string& text) {
    IpAddress parsed{};
    const std::string v6 = text.find(':') == std::string::npos ? "::ffff:" + text : text;
    EXPECT_EQ(inet_pton(AF_INET6, v6.c_str(), parsed.data()), 1);
    return parsed;
}

LocalAddress local(const char* interface, std::uint32_t index, const char* address,
                   std::uint32_t mtu = 1500) {
    const std::string name = interface;
    return {.ip = ip(address),
            .interface = name,
            .interface_index = index,
            .interface_mtu = mtu,
            .up = name != "down0",
            .has_carrier = name != "down0" && name != "bridge0",
            .on_loopback = name == "lo"};
}

std::vector<LocalAddress> addresses() {
    return {local("lo", 1, "::1"),          local("lo", 1, "127.0.0.1"),
            local("down0", 2, "192.0.2.2"), local("bridge0", 3, "192.0.2.3"),
            local("tap0", 4, "fe80::1"),    local("tiny0", 5, "192.0.2.5", 200),
            local("eth0", 6, "fe80::1"),    local("eth0", 6, "2001:db8::6"),
            local("eth0", 6, "192.0.2.6"),  local("eth1", 7, "192.0.2.7")};
}

/// The addresses that peers are told and the ports, or the error.
std::string choose(std::string_view device, const std::vector<LocalAddress>& all = addresses(),
                   const std::vector<KernelRoute>& routes = {}) {
    const auto binding = udp::choose_binding(device, {all, routes});
    if (!binding) return binding.error().message();
    std::string text = binding->local.name() + ":" + std::to_string(binding->first_port);
    if (binding->last_port != binding->first_port)
        text.append("-").append(std::to_string(binding->last_port));
    for (const IpAddress& other : std::span{binding->addresses}.subspan(1)) {
        text.append(" ").append(format_ip(other).data());
    }
    return text;
}

TEST(UdpAddress, TheDefaultIsTheFirstThatOtherHostsCanReachAndTheOthersFollow) {
    EXPECT_EQ(choose(""), "192.0.2.6:0 2001:db8::6 192.0.2.7 192.0.2.3");
    EXPECT_TRUE(choose(":7000").starts_with("192.0.2.6:7000 "));
    auto isolated = addresses();
    std::erase_if(isolated, [](const auto& each) {
        return each.interface_index % 7 != 1 && each.has_carrier;
    });
    EXPECT_EQ(choose("", isolated), "127.0.0.1:0");
    EXPECT_TRUE(mentions(choose("", {}), {"ip link set lo up"}));
}

TEST(UdpAddress, TheDefaultRouteWithTheLeastMetricPicksTheInterfaceAndItsGatewayTheAddress) {
    const std::vector all{local("docker0", 2, "172.17.0.1"), local("eth0", 3, "10.0.0.2"),
                          local("eth1", 4, "10.1.0.2"), local("eth1", 4, "10.2.0.2")};
    const Subnet anywhere{kIpv4Prefix, 96};
    EXPECT_EQ(choose("", all,
                     {{anywhere, ip("10.2.0.1"), "eth1", 100},
                      {anywhere, ip("10.0.0.1"), "eth0", 200},
                      {{ip("10.2.0.0"), 120}, {}, "eth1"}}),
              "10.2.0.2:0 10.0.0.2 10.1.0.2");
    EXPECT_EQ(choose("", all), "10.0.0.2:0 10.1.0.2 10.2.0.2");
}

TEST(UdpAddress, ABridgeOfTheHostsOwnNetworkIsToldAndOneOfDockersIsNot) {
    EXPECT_EQ(choose("", {local("eth0", 2, "10.0.0.2"), local("br-storage", 3, "10.1.0.2"),
                          local("br-3f2a9c01d7be", 4, "172.18.0.1")}),
              "10.0.0.2:0 10.1.0.2");
}

TEST(UdpAddress, ADeviceIsAnInterfaceAnAddressOrASubnetWithOptionalPorts) {
    const std::map<std::string, std::string> cases{
        {"lo", "127.0.0.1:0"},
        {"eth1:65535", "192.0.2.7:65535"},
        {"192.0.2.3:1", "192.0.2.3:1"},
        {"127.1.2.3", "127.1.2.3:0"},
        {"::1", "[::1]:0"},
        {"[2001:DB8:0::6]:80", "[2001:db8::6]:80"},
        {"[fe80::1%eth0]:9", "[fe80::1%eth0]:9"},
        {"tap0", "[fe80::1%tap0]:0"},
        {"eth1:20000-20099", "192.0.2.7:20000-20099"},
        {"192.0.2.0/24", "192.0.2.6:0 192.0.2.7 192.0.2.3"},
        {"192.0.2.2/31:5-6", "192.0.2.3:5-6"},
        {"127.0.0.0/8", "127.0.0.1:0"},
        {"2001:db8::/32", "[2001:db8::6]:0"},
        {"::/0:80", "[2001:db8::6]:80"},
        {"[2001:db8::]/32:80", "[2001:db8::6]:80"},
        {"[2001:db8::/32]:80", "[2001:db8::6]:80"}};
    for (const auto& [device, expected] : cases) EXPECT_EQ(choose(device), expected);
}

TEST(UdpAddress, AListOffersAllThatItNamesAndHasOneSetOfPorts) {
    EXPECT_EQ(choose("eth0"), "192.0.2.6:0 2001:db8::6");
    EXPECT_EQ(choose("eth1,eth0"), "192.0.2.7:0 2001:db8::6 192.0.2.6");
    EXPECT_EQ(choose(" eth1 , 192.0.2.6:7000,"), "192.0.2.7:7000 192.0.2.6");
    EXPECT_EQ(choose("down0,eth1"), "192.0.2.7:0");
    EXPECT_TRUE(mentions(choose("eth0:1,eth1:2"), {"eth0:1,eth1:2", "optional :PORT"}));
    EXPECT_TRUE(mentions(choose("eth0,[eth1"), {"eth0,[eth1", "optional :PORT"}));
    EXPECT_TRUE(mentions(choose("eth0,eth9"), {"no device \"eth9\"", "eth1 = 192.0.2.7"}));
}

TEST(UdpAddress, TheOverlayOfAClusterIsNotTold) {
    EXPECT_EQ(choose("", {local("eth0", 2, "10.0.0.2"), local("cilium_host", 3, "10.1.0.2"),
                          local("vxlan.calico", 4, "10.2.0.2")}),
              "10.0.0.2:0");
}

TEST(UdpAddress, ATunnelAndACardWithoutACarrierAreSpares) {
    auto all = std::vector{local("wg0", 2, "10.0.0.2"), local("bridge0", 3, "10.1.0.2"),
                           local("card0", 4, "10.2.0.2")};
    all[0].on_tunnel = true;
    const Cards cards = udp::rank_cards(*udp::choose_binding("", {all, {}}), 0, {});
    ASSERT_EQ(cards.all.size(), 3U);
    EXPECT_EQ(cards.all[0].address.host, ip("10.2.0.2"));
    EXPECT_LT(cards.all[0].tier, cards.all[1].tier);
}

TEST(UdpAddress, AMalformedNameShowsTheForms) {
    for (const char* device : {"lo:", "lo:65536", "lo:-1", "lo:1x", "[::1", "[::1]x", "[::1]:", "[",
                               "[]", "[lo]", "a:b:c", "lo:9-8", "lo:0-9", "lo:9-", "lo:1-65536",
                               "lo/8", "10.0.0.0/", "10.0.0.0/33", "::/129"}) {
        EXPECT_TRUE(mentions(choose(device), {device, "UCTUD_DEVICE", "optional :PORT"}));
    }
}

TEST(UdpAddress, AWrongNameListsWhatExists) {
    for (const char* device : {"eth9", "192.0.2.99", "0.0.0.0", "[::]", "10.0.0.0/8"}) {
        EXPECT_TRUE(mentions(choose(device), {device, "eth0 = 192.0.2.6", "lo = 127.0.0.1"}));
    }
    EXPECT_TRUE(choose("eth9", std::vector(99, local("eth0", 1, "::2"))).ends_with("and more"));
    EXPECT_TRUE(mentions(choose("down0"), {"ip link set down0 up"}));
    EXPECT_TRUE(mentions(choose("tiny0"), {"MTU of tiny0"}));
}

TEST(UdpAddress, TheMtuLeavesRoomForHeaders) {
    EXPECT_EQ(udp::datagram_mtu(local("eth0", 1, "192.0.2.1"), 0), 1472U);
    EXPECT_EQ(udp::datagram_mtu(local("eth0", 1, "192.0.2.1"), 4096), 1472U);
    EXPECT_EQ(udp::datagram_mtu(local("eth0", 1, "192.0.2.1"), 1001), 1001U);
    EXPECT_EQ(udp::datagram_mtu(local("eth0", 1, "2001:db8::1"), 0), 1448U);
    EXPECT_EQ(udp::datagram_mtu(local("lo", 1, "::1", 65536), 0), kMaxMtu);
    EXPECT_EQ(udp::datagram_mtu(local("eth0", 1, "::1", 10), 0), 0U);
}

TEST(UdpAddress, OnlyALinkLocalAddressGetsAScope) {
    const auto scope = [](const char* text) {
        udp::SocketAddress address{AF_INET6, ip(text), 6};
        return reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_scope_id;
    };
    EXPECT_EQ(scope("fe80::1"), 6U);
    EXPECT_EQ(scope("2001:db8::1"), 0U);
}

TEST(UdpAddress, APeerThatCannotBeReachedIsNamedWithTheCause) {
    const Port port;
    const std::vector<std::pair<DeviceAddress, const char*>> cases{
        {{.host = ip("127.0.0.1"), .port = 1, .link = LinkKind::kRoceV2}, "UCTUD_DATAPATH"},
        {{.host = ip("::1"), .port = 1}, "IP versions differ"},
        {{.host = ip("203.0.113.77"), .port = 1}, "reaches only this host"},
        {{.host = ip("127.0.0.1"), .port = 0}, "no interface can have"},
        {{.host = ip("127.0.0.1"), .port = 65536}, "no interface can have"},
        {{.host = ip("0.0.0.0"), .port = 1}, "no interface can have"},
        {{.host = ip("224.0.0.1"), .port = 1}, "no interface can have"},
        {{.host = ip("255.255.255.255"), .port = 1}, "no interface can have"},
        {{.host = ip("ff02::1"), .port = 1}, "no interface can have"}};
    for (const auto& [peer, cause] : cases) {
        EXPECT_TRUE(mentions(port->check_reachable(peer).message(),
                             {describe(port.address()).data(), describe(peer).data(), cause}));
        EXPECT_EQ(port->create_route(peer).status(), Status::kUnreachable);
    }
    EXPECT_FALSE(port->check_reachable({.host = ip("127.0.0.9"), .port = 1}));
}

TEST(DeviceAddress, HoldsSeveralAddressesOfAHostUntilItIsFull) {
    const char* const dense = "2001:db8:1:2:3:4:5:6";
    const std::vector<std::vector<const char*>> full_lists{
        {"10.0.0.1", "10.1.0.1", "10.2.0.1", "10.3.0.1", "10.4.0.1", "254.5.0.1"},
        {"10.0.0.1", dense, "10.2.0.0"},
        {dense, "fd00:1::2"},
        {"fd00::1", "fd00:2::1", "2001:db8::100"}};
    for (const auto& texts : full_lists) {
        std::vector<IpAddress> hosts;
        for (const char* text : texts) {
            hosts.push_back(ip(text));
            DeviceAddress address{.port = 7};
            ASSERT_TRUE(set_host_addresses(address, hosts)) << text;
            EXPECT_TRUE(std::ranges::equal(host_addresses_of(address), hosts)) << text;
            EXPECT_TRUE(mentions(describe(address).data(), {texts.front(), ":7"}));
        }
        hosts.push_back(ip("10.9.9.9"));
        DeviceAddress address;
        EXPECT_FALSE(set_host_addresses(address, hosts));
        EXPECT_EQ(address, DeviceAddress{});
    }
}

TEST(DeviceAddress, AnyBytesReadAsAtLeastOneAddress) {
    for (const int byte : {0, 1, 0xff}) {
        for (int flags = 0; flags < 256; ++flags) {
            DeviceAddress address{.qkey = ~0U, .lid = 0xffff, .pkey = 0xffff};
            address.flags = static_cast<std::uint8_t>(flags);
            address.host.fill(static_cast<std::uint8_t>(byte));
            EXPECT_FALSE(host_addresses_of(address).empty());
        }
    }
}

TEST(DeviceAddress, IsDescribedInTheTermsOfItsLink) {
    const auto text = [](LinkKind link, const char* host, std::uint32_t port) -> std::string {
        return describe({.host = ip(host), .port = port, .lid = 0xffff, .link = link}).data();
    };
    EXPECT_EQ(text(LinkKind::kUdp, "127.0.0.1", 7000), "udp 127.0.0.1:7000");
    EXPECT_EQ(text(LinkKind::kUdp, "::1", 7000), "udp [::1]:7000");
    EXPECT_EQ(text(LinkKind::kRoceV2, "10.0.0.1", 17), "roce-v2 gid ::ffff:10.0.0.1 qpn 0x11");
    EXPECT_EQ(text(LinkKind::kRoceV1, "fe80::1", 1), "roce-v1 gid fe80::1 qpn 0x1");
    EXPECT_EQ(text(LinkKind::kEfa, "fe80::1", 1), "efa gid fe80::1 qpn 0x1");
    EXPECT_EQ(text(LinkKind{99}, "::", 1), "unknown-link gid :: qpn 0x1");
    const std::string longest = "1111:2222:3333:4444:5555:6666:7777:8888";
    EXPECT_EQ(text(LinkKind::kInfiniBand, longest.c_str(), ~0U),
              "infiniband lid 0xffff gid " + longest + " qpn 0xffffffff");
}

}  // namespace
}  // namespace uct_ud::test
