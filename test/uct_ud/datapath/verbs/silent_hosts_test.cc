// RoCE address handles for hosts that are silent, or whose MAC address has changed.
#include <atomic>

#include "pair.h"

namespace uct_ud::verbs_test {
namespace {

class VerbsSilentHosts : public ShmverbsFixture {
  protected:
    /// The next `count` attempts to make a handle block until give_up(), and then time out.
    void silence_next(int count) {
        rig.on_call([this, count](const shmverbs::Call& call) {
            if (call.function != "ibv_create_ah" || ++attempts > count) return 0;
            EXPECT_TRUE(eventually([&] {
                std::this_thread::sleep_for(std::chrono::milliseconds{5});
                return has_given_up_.load();
            }));
            return ETIMEDOUT;
        });
    }
    void give_up() { has_given_up_ = true; }

    /// A new handle is not refreshed at once.
    static void ask_for_refresh(Pair& pair) {
        EXPECT_TRUE(eventually([&] {
            pair.a->refresh_route(pair.to_b.route);
            return pair.a->arm(false) != kNever;
        }));
    }

    static DeviceAddress host_number(const BareNode& like, int number) {
        DeviceAddress address = like.address();
        address.host[13] = 9;
        address.host[15] = static_cast<std::uint8_t>(number);
        return address;
    }

    std::atomic<int> attempts = 0;

  private:
    std::atomic<bool> has_given_up_ = false;
};

TEST_F(VerbsSilentHosts, HoldUpNeitherTheCallerNorTheHandleOfAnotherHost) {
    constexpr int kSilent = 50;
    Pair pair{rig, {.link = Link::kRoce}};
    silence_next(kSilent);
    for (int round = 0; round < 3; ++round) {
        for (int host = 0; host < kSilent; ++host) {
            EXPECT_EQ(pair.a->create_route(host_number(pair.b, host)).status(),
                      Status::kInProgress);
        }
    }
    ASSERT_TRUE(eventually([&] { return attempts == kSilent; }));
    pair.to_b = pair.a.to(pair.b);
    pair.expect_traffic_both_ways();

    give_up();
    EXPECT_TRUE(eventually([&] {
        return pair.a->create_route(host_number(pair.b, 0)).status() == Status::kUnreachable;
    }));
}

TEST_F(VerbsSilentHosts, HoldUpNoPostAfterOurGidHasMoved) {
    Pair pair{rig, {.link = Link::kRoce}};
    BareNode silent{config_for(rig.add({.link = Link::kRoce}))};
    const Destination to_silent = pair.a.to(silent);
    pair.a_adapter.set_gids({{"::ffff:10.0.0.2"}});
    ASSERT_FALSE(pair.a->maintain());
    silence_next(1);
    pair.a.send_batch(to_silent, numbers(10));
    EXPECT_EQ(pair.a.finished(), 10U);
    ASSERT_TRUE(eventually([&] { return attempts == 1; }));
    pair.await_handle();
    EXPECT_EQ(attempts, 2);
    give_up();
}

TEST_F(VerbsSilentHosts, ARefreshFindsTheNewMacAndKeepsTheOldHandleUnderItsPosts) {
    Pair pair{rig, {.link = Link::kRoce}};
    const int handles = pair.a_adapter.objects().ahs;
    pair.b_adapter.change_mac();
    pair.a_adapter.stall();
    pair.a.send(pair.to_b, "goes to the old MAC");
    ask_for_refresh(pair);
    ASSERT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    EXPECT_EQ(pair.a_adapter.objects().ahs, handles + 1);

    pair.a_adapter.resume();
    EXPECT_EQ(pair.a.finished(), 1U);
    EXPECT_FALSE(pair.a->maintain());
    EXPECT_EQ(pair.a_adapter.objects().ahs, handles);
    pair.expect_traffic_both_ways();
}

TEST_F(VerbsSilentHosts, ARefreshThatFailsLeavesTheHandleInUse) {
    Pair pair{rig, {.link = Link::kRoce}};
    silence_next(1);
    ask_for_refresh(pair);
    EXPECT_FALSE(pair.a->maintain());
    pair.expect_traffic_both_ways();
    give_up();
    ASSERT_TRUE(eventually([&] { return !pair.a->maintain() && pair.a->arm(false) == kNever; }));
    EXPECT_EQ(attempts, 1);
    pair.expect_traffic_both_ways();
}

}  // namespace
}  // namespace uct_ud::verbs_test
