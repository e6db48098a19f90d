// Hosts in network namespaces of their own, which vanish with the test.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>

#include "common/file_descriptor.h"
#include "datapath/checks.h"

namespace uct_ud::test {

class TestHost {
  public:
    /// Whether this process may make namespaces.
    static bool is_possible() {
        const Visit visit;
        return unshare(CLONE_NEWNET) == 0;
    }

    TestHost() {
        const Visit visit;
        if (unshare(CLONE_NEWNET) != 0) throw std::runtime_error{"cannot make a namespace"};
        namespace_ = current();
        run("ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad || true");
    }

    /// Calls `work` on this host. Sockets and threads that it makes stay there.
    auto call(const auto& work) const {
        const Visit visit;
        if (setns(namespace_.get(), CLONE_NEWNET) != 0) throw std::runtime_error{"cannot enter"};
        return work();
    }

    void run(const std::string& script) const {
        const std::string command = "set -e; PATH=$PATH:/usr/sbin:/sbin; " + script;
        if (call([&] { return std::system(command.c_str()); }) != 0) {
            throw std::runtime_error{"failed: " + script};
        }
    }

    [[nodiscard]] std::uint64_t bytes_sent(const std::string& card) const {
        const std::string table = call([] { return read_file("/proc/thread-self/net/dev"); });
        std::istringstream columns{table.substr(table.find(card + ":") + card.size() + 1)};
        std::uint64_t value = 0;
        for (int column = 0; column < 9; ++column) columns >> value;
        return value;
    }

    /// Adds a rule of nftables, such as "iifname eth0 drop", for what arrives.
    void filter(const std::string& rule) const {
        run("nft 'table inet faults { chain in { type filter hook input priority 0; " + rule +
            "; }; }'");
    }
    void clear_filter() const { run("nft delete table inet faults"); }

    /// One end of a cable.
    struct Card {
        const TestHost& host;
        std::string name;
        std::string addresses;  ///< Such as "10.0.0.1/24 fd00::1/64".
    };

    static void join(const Card& one, const Card& other) {
        one.host.run("ip link add " + one.name + " type veth peer name " + other.name +
                     " netns /proc/" + std::to_string(getpid()) + "/fd/" +
                     std::to_string(other.host.namespace_.get()));
        for (const Card* card : {&one, &other}) {
            card->host.run("for address in " + card->addresses +
                           "; do ip address add $address dev " + card->name +
                           "; done; ip link set " + card->name + " up");
        }
        for (const Card* card : {&one, &other}) {  // the kernel reports a carrier a little later
            card->host.run("until ip link show " + card->name +
                           " | grep -q 'state UP'; do sleep 0.01; done");
        }
    }

  private:
    static FileDescriptor current() {
        return FileDescriptor{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
    }

    /// Brings the thread back to where it was.
    struct Visit {
        FileDescriptor home = current();
        ~Visit() { setns(home.get(), CLONE_NEWNET); }
    };

    FileDescriptor namespace_;
};

class HostsTest : public testing::Test {
  protected:
    void SetUp() override {
        if (!TestHost::is_possible()) GTEST_SKIP() << "network namespaces need root";
    }
};

}  // namespace uct_ud::test
