// The order in which receives and messages are paired, and whom a completion names.
#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "node.h"

namespace fabric_test {
namespace {

/// A receive, or with no wildcards a message.
struct Item {
    std::size_t number;
    fi_addr_t source;
    std::uint64_t tag;
    std::uint64_t ignore;
};

/// The rule of fi_tagged(3), by plain search.
class LinearMatcher {
  public:
    void add(const Item& item, bool is_receive) {
        std::vector<Item>& others = is_receive ? messages_ : receives_;
        const auto other = std::ranges::find_if(others, [&](const Item& candidate) {
            const Item& receive = is_receive ? item : candidate;
            return ((item.tag ^ candidate.tag) & ~receive.ignore) == 0 &&
                   (receive.source == FI_ADDR_UNSPEC || item.source == candidate.source);
        });
        if (other == others.end()) return (is_receive ? receives_ : messages_).push_back(item);
        pairs.insert(is_receive ? std::pair{item.number, other->number}
                                : std::pair{other->number, item.number});
        others.erase(other);
    }

    std::map<std::size_t, std::size_t> pairs;

  private:
    std::vector<Item> receives_;
    std::vector<Item> messages_;
};

TEST(Matching, PairsAsALinearSearchDoesWhateverTheWildcards) {
    constexpr std::size_t kSteps = 3000;
    // The second has more shapes than the unexpected queue indexes at once.
    for (const std::uint64_t masks : {2U, 16U}) {
        Node receiver;
        std::array<Node, 3> senders;
        for (Node& sender : senders) {
            receiver.insert(sender);
            sender.insert(receiver);
        }
        std::mt19937_64 random{masks};
        LinearMatcher model;
        std::vector<std::size_t> received(kSteps);
        for (std::size_t step = 0; step < kSteps; ++step) {
            // Receives and messages take turns to be the commoner, so that both queues grow.
            const bool is_receive = random() % 4 < (step / 300 % 2 == 0 ? 1U : 3U);
            Item item{step, random() % senders.size(), random() % 64, 0};
            if (is_receive) {
                item.ignore = random() % masks * 3;
                if (random() % 4 == 0) item.source = FI_ADDR_UNSPEC;
                check(fi_trecv(receiver.ep, &received[step], sizeof step, nullptr, item.source,
                               item.tag, item.ignore, &received[step]));
            } else {
                Node& sender = senders[item.source];
                Bytes number(sizeof step);
                std::memcpy(number.data(), &step, sizeof step);
                sender.send(0, number, item.tag, FI_DELIVERY_COMPLETE);
                Network{&sender, &receiver}.next(sender);
            }
            model.add(item, is_receive);
        }
        receiver.poll();
        std::map<std::size_t, std::size_t> pairs;
        for (const Event& event : receiver.events) {
            const auto* buffer = static_cast<std::size_t*>(event.op_context);
            pairs.emplace(buffer - received.data(), *buffer);
        }
        EXPECT_GT(pairs.size(), kSteps / 4);
        EXPECT_TRUE(pairs == model.pairs);
    }
}

TEST(Source, IsTheSendersIndexWhileItIsInTheAddressVector) {
    Node sender, other, receiver{{.edit_hints = [](fi_info& hints) { hints.caps |= FI_SOURCE; }}};
    const Network net{&sender, &receiver};
    const fi_addr_t to = sender.insert(receiver);
    const auto source_of_a_message = [&] {
        Bytes bytes;
        receiver.receive(bytes, 1);
        check(fi_tinject(sender.ep, nullptr, 0, to, 1));
        return net.next(receiver).source;
    };
    receiver.insert(other);
    EXPECT_EQ(source_of_a_message(), FI_ADDR_NOTAVAIL);
    fi_addr_t index = receiver.insert(sender);
    EXPECT_EQ(source_of_a_message(), index);
    check(fi_tinject(receiver.ep, nullptr, 0, index, 1));
    EXPECT_EQ(source_of_a_message(), index);
    check(fi_av_remove(receiver.av, &index, 1, 0));
    EXPECT_EQ(source_of_a_message(), FI_ADDR_NOTAVAIL);
}

TEST(Receives, IgnoreTheFlagForRemoteData) {
    Node node;
    check(node.receive_with(FI_PEEK | FI_COMPLETION | FI_REMOTE_CQ_DATA, 1, &node));
    EXPECT_EQ(Network{&node}.next(node).err, FI_ENOMSG);
    check(node.receive_with(FI_COMPLETION | FI_REMOTE_CQ_DATA, 1, &node));
    check(fi_tinject(node.ep, nullptr, 0, node.insert(node), 1));
    EXPECT_EQ(Network{&node}.next(node).flags, FI_RECV | FI_TAGGED);
}

}  // namespace
}  // namespace fabric_test
