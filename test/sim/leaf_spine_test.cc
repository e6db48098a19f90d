// The leaf-spine fabric, and what adapters and hosts do differently on it.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

/// Two bare devices on different leaves. A byte takes a nanosecond on every link.
class TwoLeaves : public testing::Test {
  protected:
    static constexpr std::size_t kSpines = 4;
    static constexpr Nanos kHop = 1000;
    static constexpr std::uint32_t kLarge = 2000;
    static constexpr Nanos kLargeTime = kLarge + sim::kWireOverhead;

    void open() {
        fabric = &net.add_leaf_spine(topology);
        sender = net.add_closed_host(options).open_datapath();
        receiver = net.add_closed_host(options).open_datapath();
        const DeviceAddress& address = receiver->info().address;
        destination = {*sender->create_route(address), address.port, address.qkey};
        key = (*sender->register_memory(bytes))->key;
    }
    void post(int count, std::uint32_t size = kLarge) {
        const Piece piece{reinterpret_cast<std::uint64_t>(bytes.data()), size, key};
        for (int i = 0; i < count; ++i) sender->post_one(piece, Post::kSignaled, destination);
    }
    /// The spines that 100 packets cross.
    std::set<std::size_t> spines_taken() {
        const Nanos start = net.now();
        post(100);
        net.run_for(kSecond);
        sender->reap();
        std::set<std::size_t> taken;
        for (std::size_t spine = 0; spine < kSpines; ++spine) {
            if (fabric->cable(0, spine).up.free_at() > start) taken.insert(spine);
        }
        return taken;
    }
    /// How many of 10 large packets arrive before a small one that is posted after them.
    std::ptrdiff_t place_of_small_packet() {
        post(10);
        post(1, 100);
        net.run_for(kSecond);
        const ReceivedBatch batch = receiver->poll();
        const std::span packets{batch.packets, batch.count};
        return std::ranges::find(packets, 100U, &Received::length) - packets.begin();
    }
    void slow_all_cables() {
        for (std::size_t spine = 0; spine < kSpines; ++spine) {
            fabric->cable(0, spine).set_gigabits(0.08);
        }
    }
    void TearDown() override { EXPECT_EQ(net.violations(), Texts{}); }

    sim::HostOptions options{.link = {.gigabits = 8, .delay = kHop}};
    sim::LeafSpineOptions topology{
        .leaves = 2, .hosts_per_leaf = 1, .spines = kSpines, .cable = options.link};
    sim::Network net;
    sim::LeafSpine* fabric = nullptr;
    std::array<std::byte, kLarge> bytes{};
    std::unique_ptr<sim::Device> sender;
    std::unique_ptr<sim::Device> receiver;
    Destination destination;
    std::uint32_t key = 0;
};

TEST_F(TwoLeaves, APacketIsStoredAndForwardedOnFourLinksAndCompletesWhenItHasLeft) {
    options.device.completes_after_wire = true;
    options.device.completion_delay = 500;
    open();
    post(1);
    ASSERT_TRUE(net.run_until([&] { return sender->has_completions(); }, kSecond));
    EXPECT_EQ(net.now(), kLargeTime + 500);
    ASSERT_TRUE(net.run_until([&] { return receiver->waiting_packets() > 0; }, kSecond));
    EXPECT_EQ(net.now(), 4 * (kLargeTime + kHop));
}

TEST_F(TwoLeaves, AFlowKeepsToOneSpineUntilItsLabelChanges) {
    open();
    const std::set<std::size_t> first = spines_taken();
    EXPECT_EQ(first.size(), 1U);
    sender->refresh_route(destination.route);
    EXPECT_EQ(spines_taken(), first);

    sender->options().refresh_changes_label = true;
    std::set<std::size_t> all;
    for (int i = 0; i < 30; ++i) {
        sender->refresh_route(destination.route);
        std::set<std::size_t> taken = spines_taken();
        EXPECT_EQ(taken.size(), 1U);
        all.merge(taken);
    }
    EXPECT_EQ(all.size(), kSpines);
    sender->options().rotated_labels = 64;
    EXPECT_EQ(spines_taken().size(), kSpines);
}

TEST_F(TwoLeaves, SwitchesThatSprayUseEverySpineForOneLabel) {
    topology.sprays = true;
    open();
    EXPECT_EQ(spines_taken().size(), kSpines);
}

TEST_F(TwoLeaves, ACableAtEitherLeafLosesOnlyWhatCrossesIt) {
    open();
    const std::size_t spine = *spines_taken().begin();
    for (const std::size_t leaf : {0U, 1U}) {
        const std::uint64_t before = net.counters().lost_on_cable;
        fabric->cable(leaf, (spine + 1) % kSpines).loss = 1;
        spines_taken();
        EXPECT_EQ(net.counters().lost_on_cable, before);
        fabric->cable(leaf, spine).loss = 1;
        spines_taken();
        EXPECT_EQ(net.counters().lost_on_cable, before + 100);
        fabric->cable(leaf, spine).loss = 0;
    }
}

TEST_F(TwoLeaves, TheQueueOfASlowCableIsMarkedAndThenOverflows) {
    topology.cable.buffer_bytes = 10 * kLargeTime;
    topology.cable.ecn_low_bytes = topology.cable.ecn_high_bytes = 5 * kLargeTime;
    open();
    slow_all_cables();
    post(20);
    net.run_for(kSecond);
    EXPECT_EQ(net.counters().delivered, 10U);
    EXPECT_EQ(net.counters().marked, 4U);
    EXPECT_EQ(net.counters().lost_in_switch, 10U);
}

TEST_F(TwoLeaves, ASmallPacketWaitsItsTurnUnlessTheAdapterHasAQueueForIt) {
    open();
    EXPECT_EQ(place_of_small_packet(), 10);
    sender->options().has_small_queue = true;
    EXPECT_EQ(place_of_small_packet(), 1);
}

TEST_F(TwoLeaves, ASmallPacketPassesTheQueueOfASwitchThatFavoursIt) {
    topology.cable.favours_small = true;
    open();
    slow_all_cables();
    EXPECT_LE(place_of_small_packet(), 2);
}

TEST(SimulatedHosts, AClockThatGainsRunsOutOfPatienceSooner) {
    const auto time_to_fail = [](double drift) {
        Rig rig;
        rig.options.clock_drift = drift;
        Node& a = rig.add();
        Node& b = rig.add();
        rig.net().partition(a.host(), b.host());
        rig.connect(a, b);
        EXPECT_EQ(rig.wait_for_failure(a, 100 * kSecond), Status::kTimedOut);
        return static_cast<double>(rig.now());
    };
    EXPECT_NEAR(time_to_fail(0) / time_to_fail(0.1), 1.1, 0.01);
}

TEST(SimulatedHosts, APacketWaitsForAtMostTheJitterOfItsPoll) {
    Rig rig;
    rig.options.poll_jitter = 300;
    Node& a = rig.add();
    Node& b = rig.add();
    Stream& ab = rig.establish(a, b);
    for (int i = 0; i < 50; ++i) {
        ab.send(1);
        ASSERT_TRUE(rig.deliver(ab));
    }
    EXPECT_GT(b.device().counters().longest_wait, 200);
    EXPECT_LT(b.device().counters().longest_wait, 300);
}

}  // namespace
}  // namespace uct_ud::test
