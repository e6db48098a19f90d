// Two hosts on either side of two Linux routers, which hash flows over four cables.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "datapath/checks.h"
#include "datapath/udp/hosts.h"

namespace uct_ud::test {

/// The parameter is the IP version.
class FourCablesTest : public testing::TestWithParam<int> {
  protected:
    static constexpr std::size_t kCables = 4;
    using Loads = std::array<std::uint64_t, kCables>;

    struct Network {
        TestHost client;
        TestHost left;
        TestHost right;
        TestHost server;
    };

    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
        net.emplace();
        try {
            net->left.run(
                "nft list tables; tc qdisc add dev lo root tbf rate 1gbit burst 1m limit 1m");
            lay_cables();
        } catch (const std::runtime_error& failure) {
            GTEST_SKIP() << "this needs multipath routes, tbf and nftables: " << failure.what();
        }
    }

    [[nodiscard]] static std::string server_ip() { return at(200, 1); }

    static void drop(const TestHost& router, const std::string& match) {
        router.run(
            "nft 'table inet faults { chain forward { type filter hook forward priority 0; " +
            match + " drop; }; }'");
    }
    /// Towards the server.
    void slow_cables() const {
        for (std::size_t cable = 0; cable < kCables; ++cable) {
            net->left.run("tc qdisc add dev cable" + std::to_string(cable) +
                          " root tbf rate 100mbit burst 128k latency 20ms");
        }
    }
    /// Both ways, and in silence. TCP is spared, as benchmarks are steered by it.
    void cut(std::size_t cable) const {
        for (const TestHost* router : {&net->left, &net->right}) {
            drop(*router, "meta l4proto udp oifname cable" + std::to_string(cable));
        }
    }
    void cut_fullest(const Loads& carried) const {
        cut(static_cast<std::size_t>(std::ranges::max_element(carried) - carried.begin()));
    }

    /// The bytes that each cable has carried towards the server.
    [[nodiscard]] Loads loads() const {
        Loads all{};
        for (std::size_t cable = 0; cable < kCables; ++cable)
            all[cable] = net->left.bytes_sent("cable" + std::to_string(cable));
        return all;
    }
    static std::uint64_t sum_of(const Loads& carried) {
        return std::reduce(carried.begin(), carried.end());
    }
    /// How even they are depends on the machine's load, so the bounds are wide.
    static void expect_spread(const Loads& carried) {
        EXPECT_GT(std::ranges::min(carried), 0U);
        EXPECT_LT(std::ranges::max(carried), sum_of(carried) * 6 / 10)
            << testing::PrintToString(carried);
    }

    std::optional<Network> net;

  private:
    [[nodiscard]] static std::string at(std::size_t subnet, int host) {
        return GetParam() == 4 ? "10." + std::to_string(subnet) + ".0." + std::to_string(host)
                               : "fd00:" + std::to_string(subnet) + "::" + std::to_string(host);
    }

    void lay_cables() const {
        const std::string version = std::to_string(GetParam());
        const auto join = [](const TestHost& one, const TestHost& other, const std::string& name,
                             std::size_t subnet) {
            const char* const bits = GetParam() == 4 ? "/24" : "/64";
            TestHost::join({one, name, at(subnet, 1) + bits}, {other, name, at(subnet, 2) + bits});
        };
        const std::string route = "ip -" + version + " route add default";
        join(net->client, net->left, "eth0", 100);
        join(net->server, net->right, "eth0", 200);
        net->client.run(route + " via " + at(100, 2));
        net->server.run(route + " via " + at(200, 2));
        for (std::size_t cable = 0; cable < kCables; ++cable) {
            join(net->left, net->right, "cable" + std::to_string(cable), 1 + cable);
        }
        for (const auto& [router, far_end] : {std::pair{&net->left, 2}, {&net->right, 1}}) {
            // With named fields, a router does not reuse the hash that the sending socket left.
            std::string script = "cd /proc/sys/net/ipv" + version;
            script += "; echo 1 >conf/all/forwarding; echo 3 >fib_multipath_hash_policy";
            script += "; echo 0x37 >fib_multipath_hash_fields; " + route;
            for (std::size_t cable = 0; cable < kCables; ++cable) {
                script += " nexthop via " + at(1 + cable, far_end);
            }
            router->run(script);
        }
    }
};

}  // namespace uct_ud::test
