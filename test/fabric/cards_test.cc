// With no device named, one message takes two cards and outlives either.
#include <atomic>

#include "../ucx/two_links.h"
#include "node.h"
#include "shmverbs/control.h"

namespace fabric_test {
namespace {

void transfer(Node& from, Node& to, std::size_t size, const std::function<void()>& meanwhile) {
    Bytes message = pattern(size), buffer(size);
    const Network net{&from, &to};
    to.receive(buffer, 1);
    from.send(from.insert(to), message, 1);
    net.run_until([&] { return meanwhile(), !to.events.empty(); });
    EXPECT_EQ(net.next(to).err, 0);
    EXPECT_EQ(net.next(from).err, 0);
    EXPECT_TRUE(buffer == message);
}

class TwoCards : public uct_ud::test::TwoLinksTest {
    Setting datapath_{"UCTUD_DATAPATH", "udp"};
    Setting device_{"UCTUD_DEVICE", nullptr};
};

TEST_P(TwoCards, AreBothUsedAndNeitherIsNeeded) {
    Node a = here->call([] { return Node{}; });
    Node b = there->call([] { return Node{}; });
    expect_both_used_and_neither_needed(
        [&](const auto& meanwhile) { transfer(a, b, kSize, meanwhile); });
}

INSTANTIATE_TEST_SUITE_P(Lost, TwoCards, testing::Values(0, 1));

TEST(TwoAdapters, AreBothUsedAndNeitherIsNeeded) {
    const Setting datapath{"UCTUD_DATAPATH", nullptr};
    constexpr std::size_t kSize = 4U << 20U;
    std::array<std::atomic<std::size_t>, 2> carried{};
    std::atomic<std::size_t> doomed;
    shmverbs::Rig rig;
    for (std::size_t card = 0; card < carried.size(); ++card) {
        rig.add().on_send([&, card](const shmverbs::Datagram& datagram) {
            if (card == doomed && carried[card] > kSize / 8) return shmverbs::Fate::kDrop;
            carried[card] += datagram.bytes.size();
            return shmverbs::Fate::kDeliver;
        });
    }
    for (const std::size_t lost : {0U, 1U}) {
        const Setting device{"UCTUD_DEVICE", lost == 0 ? nullptr : "shm1,shm2"};
        doomed = carried.size();
        Node a, b;
        transfer(a, b, kSize, [] {});
        carried[0] = carried[1] = 0;
        transfer(a, b, kSize, [] {});
        EXPECT_GT(std::min(carried[0].exchange(0), carried[1].exchange(0)), kSize / 4);
        doomed = lost;
        transfer(a, b, kSize, [] {});
        EXPECT_GT(carried[lost], kSize / 8) << "it was lost in mid-transfer";
    }
    EXPECT_EQ(rig.take_violations(), std::vector<std::string>{});
}

}  // namespace
}  // namespace fabric_test
