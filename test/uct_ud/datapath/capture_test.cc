// The capture file's life. What Wireshark makes of it is tested with the dissector.
#include <sys/resource.h>

#include <csignal>
#include <cstring>

#include "datapath/checks.h"
#include "datapath/port.h"

namespace uct_ud::test {
namespace {

/// The packet of each record; fails the test unless the file ends with a whole one.
Strings read_packets(const std::string& path) {
    const std::string file = read_file(path);
    Strings packets;
    std::size_t at = 24;
    while (at + 16 <= file.size()) {
        std::uint32_t length = 0;
        std::memcpy(&length, &file[at + 8], sizeof length);
        const std::string record = file.substr(at + 16, length);
        std::size_t tag = 0;
        while (record.at(tag + 1) != 0) tag += 4U + static_cast<unsigned char>(record.at(tag + 3));
        packets.push_back(record.substr(tag + 4));
        at += 16 + length;
    }
    EXPECT_EQ(at, file.size());
    return packets;
}

class Capture : public testing::Test {
  protected:
    Capture() { config.pcap = folder / "packets.pcap"; }

    std::string failure() {
        const Log log;
        const auto opened = open_datapath(config, log);
        return opened ? "" : opened.error().message();
    }

    TemporaryFolder folder;
    Config config = udp_config();
};

TEST_F(Capture, HasEachPacketOfBothDirectionsAsSoonAsItPasses) {
    Port captured{config};
    Port peer;
    captured.aim_at(peer);
    peer.aim_at(captured);
    Strings expected = datagrams(std::vector<std::size_t>(20, kMaxMtu));  // over one write's worth
    captured.send(expected);
    EXPECT_TRUE(peer.receive(20) == expected);
    captured.send_one("out");
    peer.send_one("in");
    EXPECT_EQ(captured.receive(1), Strings{"in"});
    expected.insert(expected.end(), {"out", "in"});
    EXPECT_TRUE(read_packets(config.pcap) == expected);
}

TEST_F(Capture, LeavesTheDeviceAsItIs) {
    Port port{config};
    port.aim_at(port);
    port.send_one("kept");
    port->signal_tail();
    EXPECT_EQ(port->arm(true), 0);
    EXPECT_EQ(port->reap(), 1U);
    ASSERT_TRUE(port.wait());
    const std::byte* kept = port->poll().packets->data;
    EXPECT_EQ(std::memcmp(kept, "kept", 4), 0);
    const auto registration = port->register_memory({kept, 4});
    ASSERT_TRUE(registration);
    port->deregister_memory(*registration);
    port->destroy_route(port.destination.route);
    EXPECT_EQ(port->check_reachable({}).status(), Status::kUnreachable);
    EXPECT_EQ(port->create_route({}).status(), Status::kUnreachable);
    EXPECT_FALSE(port->maintain());
    EXPECT_EQ(port->error_count(), 0U);
}

TEST_F(Capture, InterfacesShareAFileAtOnceAndInTurn) {
    constexpr int kThreads = 4;
    constexpr int kOpenings = 10;
    std::vector<std::thread> threads;
    for (int i = 0; i < kThreads; ++i) {
        threads.emplace_back([&, name = std::string(100, static_cast<char>('a' + i))] {
            for (int opening = 0; opening < kOpenings; ++opening) {
                Port port{config};
                port.aim_at(port);
                port.send({name, name});
            }
        });
    }
    for (std::thread& thread : threads) thread.join();
    std::map<std::string, int> counts;
    for (const std::string& packet : read_packets(config.pcap)) ++counts[packet];
    EXPECT_EQ(counts.size(), std::size_t{kThreads});
    for (const auto& [packet, count] : counts) EXPECT_EQ(count, 2 * kOpenings);
}

TEST_F(Capture, TheNameMayHoldTheProcessIdAndTheFileIsPrivate) {
    config.pcap = folder / "%p-%p.pcap";
    ASSERT_EQ(failure(), "");
    const std::string id = std::to_string(getpid());
    using std::filesystem::perms;
    EXPECT_EQ(std::filesystem::status(folder / (id + "-" + id + ".pcap")).permissions(),
              perms::owner_read | perms::owner_write);
}

TEST_F(Capture, AFileOfAnotherKindIsLeftAlone) {
    for (const std::string& content : {std::string{"short"}, std::string(100, 'x')}) {
        std::ofstream{config.pcap} << content;
        EXPECT_TRUE(mentions(failure(), {config.pcap, "not a capture file", "UCTUD_PCAP"}));
        EXPECT_EQ(read_file(config.pcap), content);
    }
}

TEST_F(Capture, AFileThatCannotBeMadeFailsTheOpen) {
    config.pcap = folder / "missing/packets.pcap";
    EXPECT_TRUE(mentions(failure(), {config.pcap, "No such file", "UCTUD_PCAP"}));
}

TEST_F(Capture, AFailedWriteIsReportedOnceAndTheTrafficGoesOn) {
    for (const unsigned room : {0U, 10U}) {
        std::filesystem::remove(config.pcap);
        Port port{config};
        port.aim_at(port);
        port.send_one("first");

        rlimit original{};
        getrlimit(RLIMIT_FSIZE, &original);
        const rlimit full{std::filesystem::file_size(config.pcap) + room, original.rlim_max};
        const auto handler = std::signal(SIGXFSZ, SIG_IGN);
        ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &full), 0);
        port.send_one("second");
        setrlimit(RLIMIT_FSIZE, &original);
        std::signal(SIGXFSZ, handler);

        port.send_one("third");
        EXPECT_EQ(port.receive(3), (Strings{"first", "second", "third"}));
        EXPECT_EQ(read_packets(config.pcap), Strings{"first"});
        EXPECT_EQ(port->error_count(), 1U);
        ASSERT_EQ(port.logged.size(), 1U);
        EXPECT_TRUE(mentions(port.logged[0], {"cannot write", config.pcap}));
    }
}

}  // namespace
}  // namespace uct_ud::test
