// The simulated network itself: its checks can fail, and its figures are right.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

/// Two bare devices.
class Simulator : public testing::Test {
  protected:
    void open(const sim::HostOptions& options = {}) {
        sender = net.add_closed_host(options).open_datapath();
        receiver = net.add_closed_host(options).open_datapath();
        const DeviceAddress& address = receiver->info().address;
        destination = {*sender->create_route(address), address.port, address.qkey};
        region = *sender->register_memory(bytes);
    }
    void post(std::uint32_t flags = 0) {
        const Piece piece{reinterpret_cast<std::uint64_t>(bytes.data()), 1000, region->key};
        sender->post_one(piece, flags, destination);
    }
    sim::Device& device() { return net.host(0).device(); }
    void expect_violation(const std::string& part) {
        ASSERT_EQ(net.violations().size(), ++violations);
        EXPECT_TRUE(contains(net.violations().back(), part)) << net.violations().back();
    }

    sim::Network net;
    std::array<std::byte, 1000> bytes{};
    std::unique_ptr<Datapath> sender;
    std::unique_ptr<Datapath> receiver;
    Destination destination;
    Registration* region = nullptr;
    std::size_t violations = 0;
};

TEST_F(Simulator, APostFinishesOnlyOnceItOrALaterOneIsSignaled) {
    open({.device = {.read_delay = 100, .completion_delay = 100}});
    post();
    post(Post::kSignaled);
    post();
    net.run_for(199);
    EXPECT_EQ(sender->reap(), 0U);
    net.run_for(kSecond);
    EXPECT_EQ(sender->reap(), 2U);
    sender->signal_tail();
    net.run_for(100);
    EXPECT_EQ(sender->reap(), 1U);
    EXPECT_EQ(receiver->poll().count, 3U);
    EXPECT_TRUE(net.violations().empty());
}

TEST_F(Simulator, ChangedBytesAreReportedAndSent) {
    open({.device = {.manual = true}});
    post(Post::kSignaled);
    bytes[999] = std::byte{1};
    ASSERT_TRUE(device().read_next());
    expect_violation("changed before they were read");
    net.run_for(kMillisecond);
    EXPECT_EQ(receiver->poll().packets[0].data[999], std::byte{1});

    post(Post::kSignaled);
    ASSERT_TRUE(device().read_next() && device().complete_next() && device().complete_next());
    bytes[0] = std::byte{1};
    EXPECT_EQ(sender->reap(), 2U);
    expect_violation("changed before their post finished");
}

TEST_F(Simulator, MisuseOfTheSendSideIsReported) {
    open({.config = {.tx_queue_depth = 3}});
    post();
    post(Post::kInline);
    expect_violation("too much inline");
    ++region->key;
    post();
    expect_violation("not registered");
    --region->key;
    post();
    expect_violation("overrun");
    sender->destroy_route(destination.route);
    expect_violation("route while it was posted");
    sender->deregister_memory(region);
    EXPECT_TRUE(contains(net.violations().back(), "deregistered"));
}

TEST_F(Simulator, TheReceiveSideIsFinite) {
    open({.config = {.rx_spare_buffers = 1, .rx_queue_depth = 2}});
    for (int i = 0; i < 3; ++i) post();
    net.run_for(kMillisecond);
    const ReceivedBatch batch = receiver->poll();
    ASSERT_EQ(batch.count, 2U);
    EXPECT_EQ(net.counters().lost_in_receive_queue, 1U);
    receiver->retain(batch.packets[0]);
    receiver->retain(batch.packets[1]);
    expect_violation("too many buffers");
    receiver->release(bytes.data());
    expect_violation("not retained");
}

TEST_F(Simulator, LinksTakeTheirRateAndDelay) {
    open({.link = {.gigabits = 8, .delay = 5000}});
    for (int i = 0; i < 100; ++i) post();
    ASSERT_TRUE(net.run_until([&] { return net.counters().delivered == 100; }, kSecond));
    // A byte takes a nanosecond, and the switch forwards a packet once it has all of it.
    EXPECT_EQ(net.now(), 101 * static_cast<Nanos>(1000 + sim::kWireOverhead) + 10'000);
}

TEST_F(Simulator, AFullSwitchBufferDrops) {
    const std::size_t slow = net.add_bottleneck({.gigabits = 1, .buffer_bytes = 11'000});
    open();
    net.host(1).options().behind = slow;
    for (int i = 0; i < 100; ++i) post();
    net.run_for(kSecond);
    EXPECT_EQ(net.counters().delivered, 10U);
    EXPECT_EQ(net.counters().lost_in_switch, 90U);
}

TEST(SimulatorRuns, AHostDoesNotSpinOnCompletionsThatItsInterfaceNeverAskedFor) {
    Rig rig{Medium::kSim, 1};
    rig.options.device.ordered_completions = false;
    Node& a = rig.add();
    rig.establish(a, rig.add());
    rig.net().run_for(20 * kMillisecond);
    EXPECT_EQ(a.host().futile_polls(), 0U);
}

TEST(SimulatorRuns, DependOnlyOnTheirSeed) {
    const auto trace_of = [](std::uint64_t seed) {
        Rig rig{Medium::kSim, seed};
        rig.net().keep_trace(10'000);
        rig.net().faults() = {.loss = 0.1, .burst = 0.01, .duplicate = 0.1, .reorder = 0.1};
        Node& a = rig.add();
        Stream& ab = rig.connect(a, rig.add());
        ab.send(200);
        EXPECT_TRUE(rig.deliver(ab));
        return rig.net().trace();
    };
    const std::string trace = trace_of(1);
    EXPECT_TRUE(contains(trace, "a>b CREQ") && contains(trace, "(lost)") &&
                contains(trace, "sack="));
    EXPECT_TRUE(trace == trace_of(1));
    EXPECT_FALSE(trace == trace_of(2));
}

TEST(Payloads, ShowAnyChangedByteOrLength) {
    std::array<std::byte, 45> bytes{};
    write_payload(bytes, {1, 2, 3, 4});
    EXPECT_EQ(read_payload(bytes).value().counter, 4U);
    EXPECT_FALSE(read_payload(std::span{bytes}.first(44)));
    for (std::byte& byte : bytes) {
        byte ^= std::byte{1};
        EXPECT_FALSE(read_payload(bytes));
        byte ^= std::byte{1};
    }
}

}  // namespace
}  // namespace uct_ud::test
