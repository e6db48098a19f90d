// What the provider asks of the device: doorbells and registrations.
#include <gtest/gtest.h>

#include "program.h"
#include "sim/process/world.h"

namespace fabric_model {
namespace {

using uct_ud::kSecond;

class ProviderDevice : public testing::Test {
  protected:
    ProviderDevice() {
        for (Program* program : {&sender, &receiver}) {
            program->meet(sender);
            program->meet(receiver);
        }
        for (int i = 0; i < 4; ++i) pass(kEagerSize);  // This opens the window.
    }

    /// Lets the threads do all the work, and checks that it is done.
    void settle() {
        world.network().run_for(kSecond);
        for (Program* program : {&sender, &receiver}) {
            program->process().call([&] { program->poll(); });
        }
        ledger.check_settled();
        EXPECT_TRUE(world.network().violations().empty());
    }

    /// Sends a message. Returns the registrations that the device had more while it was unmatched.
    std::size_t pass(std::size_t size) {
        const std::size_t before = device.registrations();
        sender.send(1, 0, size);
        const std::size_t more = device.registrations() - before;
        receiver.receive(0, 0, size);
        settle();
        return more;
    }

    uct_ud::sim::World world{1};
    Ledger ledger{2};
    Program sender{world.add_process({}), ledger, 0, {}};
    Program receiver{world.add_process({}), ledger, 1, {}};
    uct_ud::sim::Device& device = *sender.process().devices().front();
    std::size_t own_registrations = device.registrations();
};

TEST_F(ProviderDevice, GetsOneDoorbellForOperationsThatSayMoreFollows) {
    const std::uint64_t before = device.counters().doorbells;
    sender.say_more_follows();
    sender.send(1, 0, 8);
    sender.say_more_follows();
    sender.write(1, 8, false);
    sender.say_more_follows();
    sender.fetch_and_add(1);
    EXPECT_EQ(device.counters().doorbells, before);
    sender.read(1, 8);
    EXPECT_EQ(device.counters().doorbells, before + 1);
    sender.inject(1, 0, 8);
    EXPECT_EQ(device.counters().doorbells, before + 2);
    settle();
}

TEST_F(ProviderDevice, GetsWhatNothingFollowedAtAPollOrFromTheThread) {
    for (const bool polls : {true, false}) {
        const std::uint64_t before = device.counters().doorbells;
        sender.say_more_follows();
        sender.write(1, 8, false);
        polls ? static_cast<void>(sender.poll()) : world.network().run_for(kSecond / 10);
        EXPECT_GT(device.counters().doorbells, before);
        settle();
    }
}

TEST_F(ProviderDevice, GetsWhatNothingFollowedAtAClose) {
    receiver.receive(0, 0);
    sender.say_more_follows();
    const Message* message = sender.send(1, 0, 8);
    sender.close();
    settle();
    EXPECT_NE(message->taker, nullptr);
}

TEST_F(ProviderDevice, RegistersOnlyAVeryLongMessageAndOnlyUntilItCompletes) {
    EXPECT_EQ(pass(Program::kWorthPinning - 1), 0U);
    EXPECT_EQ(pass(Program::kWorthPinning), 1U);
    EXPECT_EQ(device.registrations(), own_registrations);
}

TEST_F(ProviderDevice, KeepsTheRegistrationOfARegionUntilThatCloses) {
    sender.register_next_buffer();
    EXPECT_EQ(pass(kEagerSize + 1), 1U);
    EXPECT_EQ(device.registrations(), own_registrations + 1);
    sender.close_a_buffers_region();
    EXPECT_EQ(device.registrations(), own_registrations);
}

// The memory may have been mapped anew since, and the device would read the old pages.
TEST_F(ProviderDevice, UsesNoRegionThatTheCallDoesNotName) {
    sender.register_next_buffer(false);
    EXPECT_EQ(pass(kEagerSize + 1), 0U);
}

TEST_F(ProviderDevice, RegistersARegionOnceForAllReads) {
    for (int i = 0; i < 3; ++i) receiver.read(0, Program::kSlice);
    settle();
    EXPECT_EQ(device.registrations(), own_registrations + 1);
}

TEST_F(ProviderDevice, GetsACopyOfWhatCannotBeRegistered) {
    device.options().registration_failures = 2;
    sender.register_next_buffer();
    EXPECT_EQ(pass(Program::kWorthPinning), 0U);
    EXPECT_EQ(device.options().registration_failures, 0U) << "the region, and then the message";
}

}  // namespace
}  // namespace fabric_model
