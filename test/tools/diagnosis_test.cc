// The commonest mistakes each give one message, which names the cause and the cure.
#include <sys/resource.h>

#include "datapath/port.h"
#include "shmverbs/control.h"
#include "tools/shell.h"
#include "uct_ud/uct_ud.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {
namespace {

using namespace std::chrono_literals;

void expect_one_message(const std::string& command, std::initializer_list<std::string_view> parts) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.exit_status, 1) << command;
    EXPECT_EQ(lines_of(outcome.err).size(), 1U) << outcome.err;
    EXPECT_TRUE(mentions(outcome.err, parts));
}

/// Connects to `peer` and returns all that the error handler is told.
Strings errors_of_connecting(Iface& iface, const Address& peer,
                             const std::function<void()>& step_peer) {
    Strings errors;
    const Iface::ErrorHandler keep = [](void* list, Endpoint&, const Error& error) {
        static_cast<Strings*>(list)->emplace_back(error.message());
    };
    iface.set_error_handler(keep, &errors);
    EXPECT_TRUE(iface.connect(peer));
    for (int more_steps = 20; more_steps > 0; more_steps -= errors.empty() ? 0 : 1) {
        iface.progress();
        step_peer();
        std::this_thread::sleep_for(1ms);
    }
    iface.set_error_handler(nullptr, nullptr);
    return errors;
}

TEST(Diagnosis, AWrongDeviceName) {
    for (const std::string tool : {UD_INFO, UD_PERF " -l"}) {
        expect_one_message(tool + " -d nosuch0", {"no device \"nosuch0\"", "UCTUD_DEVICE"});
        expect_one_message(tool + " -x verbs -d nosuch0", {"RDMA", "set datapath to udp"});
    }
}

TEST(Diagnosis, ABadSetting) {
    for (const std::string tool : {UD_INFO, UD_PERF " -l"}) {
        expect_one_message("UCTUD_PEER_TIMEOUT=soon " + tool + " -d lo",
                           {"UCTUD_PEER_TIMEOUT", "\"soon\"", "from 1ms to 24h"});
    }
}

TEST(Diagnosis, APeerThatNoRouteCanReach) {
    if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
    expect_one_message(UD_PERF " -l -d 127.0.0.1,::1",
                       {"udp 127.0.0.1:", "udp [::1]:", "IP versions differ", "UCTUD_DEVICE"});
}

TEST(Diagnosis, APeerThatNeverAnswers) {
    const auto silent = *Iface::open({.device = "lo", .background_progress = false});
    const auto iface = *Iface::open({.device = "lo", .peer_timeout = 20ms});
    const Strings errors = errors_of_connecting(*iface, silent->address(), [] {});
    ASSERT_EQ(errors.size(), 1U);
    EXPECT_TRUE(mentions(errors[0], {silent->address().to_string(), "never answered in 0.02 s",
                                     "firewall", "UCTUD_PEER_TIMEOUT"}));
}

TEST(Diagnosis, AnAddressOfAnotherVersion) {
    const Address address = (*Iface::open({.device = "lo"}))->address();
    std::vector bytes(address.bytes().begin(), address.bytes().end());
    bytes[2] = std::byte{9};
    const Result<Address> parsed = Address::parse(bytes);
    ASSERT_EQ(parsed.status(), Status::kVersionMismatch);
    EXPECT_TRUE(mentions(parsed.error().message(), {"version 9", "version 3", "same release"}));
}

TEST(Diagnosis, APeerOfAnotherVersion) {
    shmverbs::Rig rig;
    shmverbs::Adapter& adapter = rig.add();
    // Only this thread may touch `in_transit`.
    const Config config{.datapath = DatapathKind::kVerbs, .background_progress = false};
    const auto ours = *Iface::open(config);
    const auto theirs = *Iface::open(config);
    std::vector<std::pair<std::uint32_t, std::vector<std::byte>>> in_transit;
    adapter.on_send([&](const shmverbs::Datagram& sent) {
        in_transit.emplace_back(sent.destination_qpn,
                                std::vector(sent.bytes.begin(), sent.bytes.end()));
        return shmverbs::Fate::kDrop;
    });
    const Strings errors = errors_of_connecting(*ours, theirs->address(), [&] {
        theirs->progress();
        for (auto& [qpn, bytes] : std::exchange(in_transit, {})) {
            if (bytes.size() < 2) continue;  // it only asks the device for a completion
            bytes[1] = std::byte{9};         // each side sees the other's version as this
            adapter.inject(qpn, bytes);
        }
    });
    adapter.on_send(nullptr);
    ASSERT_EQ(errors.size(), 1U);
    EXPECT_TRUE(mentions(errors[0], {"version 9", "version 3", "same release"}));
}

TEST(Diagnosis, ALowLockedMemoryLimit) {
    shmverbs::Rig rig;
    rig.add({.enforces_memlock = true});
    rlimit original{};
    getrlimit(RLIMIT_MEMLOCK, &original);
    const rlimit low{.rlim_cur = 64 << 10, .rlim_max = original.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &low), 0);
    const std::uint64_t need = list_devices()->front().locked_bytes;
    const auto iface = Iface::open();
    setrlimit(RLIMIT_MEMLOCK, &original);
    ASSERT_EQ(iface.status(), Status::kLimitReached);
    EXPECT_TRUE(
        mentions(iface.error().message(), {"needs " + std::to_string((need + 1023) / 1024) + " KiB",
                                           "(ulimit -l) is 64 KiB", "raise it"}));
}

}  // namespace
}  // namespace uct_ud::test
