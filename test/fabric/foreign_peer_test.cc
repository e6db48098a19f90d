// A peer that sends what no provider would.
#include "raw_peer.h"

namespace fabric_test {
namespace {

/// Sends `packets` on a plain uct_ud connection to a node, which must end it and go on working.
/// `prepare` is given the node and its index of the sender.
void expect_cut_off(const std::vector<Packet>& packets,
                    const std::function<void(Node&, fi_addr_t)>& prepare = {}) {
    Node node;
    RawPeer peer{node};
    if (prepare) prepare(node, peer.index());
    for (const Packet& packet : packets) {
        ASSERT_EQ(peer.endpoint().status(), uct_ud::Status::kOk) << "only the last is bad";
        peer.send(packet);
    }
    peer.run_until([&] { return is_error(peer.endpoint().status()); });
    EXPECT_EQ(peer.endpoint().status(), uct_ud::Status::kClosedByPeer);
    Network{&node}.exchange(node, node);
}

TEST(ForeignPeer, IsCutOffAtItsFirstBadPacket) {
    constexpr std::uint16_t kSumOfInt32 = FI_SUM | FI_INT32 << 8U;
    int position = 0;
    for (const std::vector<Packet>& packets : std::initializer_list<std::vector<Packet>>{
             {{Kind::kSend, 7}},
             {{Kind::kWrite, 8}},
             {{Kind{uct_ud::fabric::kHandlerCount - 1}, 15}},
             {{{.size = 65537}, 65537}},
             {{{.size = 1}, 2}},
             {{{.size = 5}}},
             {{{.size = 5000}, 5001}},
             {{{.size = 5000, .kind = Kind::kRead}, 5000}},
             {Packet{{.size = 5}}.offering(6)},
             {Packet{{.size = 5}, 1}.offering(4)},
             {Packet{{.size = 5}}.offering(5), {{.size = 5}}},
             {Packet{{.size = 5, .kind = Kind::kAnswer}}.offering(5)},
             {{{.kind = Kind::kAnswer}}},
             {{{.kind = Kind::kFlow, .code = 3}}},
             {{{.size = 3, .kind = Kind::kAtomic, .code = kSumOfInt32}, 3}},
             {{{.size = 4100, .kind = Kind::kAtomic, .code = kSumOfInt32}, 4100}},
             {{{.size = 4, .kind = Kind::kAtomic, .code = FI_SUM | 99U << 8U}, 4}},
         }) {
        SCOPED_TRACE(position++);
        expect_cut_off(packets);
    }
}

TEST(ForeignPeer, CanAnswerNoMoreThanTheBufferHolds) {
    Bytes bytes(kLarge);
    const auto read = [&](Node& node, fi_addr_t peer) {
        check(fi_read(node.ep, bytes.data(), 8, nullptr, peer, 0, 1, &bytes));
    };
    const auto write = [&](Node& node, fi_addr_t peer) {
        check(fi_write(node.ep, bytes.data(), kLarge, nullptr, peer, 0, 1, &bytes));
    };
    expect_cut_off({{{.size = 9, .kind = Kind::kAnswer}, 9}}, read);
    expect_cut_off({Packet{{.size = 9, .kind = Kind::kAnswer}}.offering(9)}, read);
    expect_cut_off({Packet{{.kind = Kind::kAnswer}}.offering(0)}, write);
}

TEST(ForeignPeer, IsNamedInTheErrorOfWhatItFails) {
    Node node;
    RawPeer peer{node};
    check(fi_read(node.ep, nullptr, 0, nullptr, peer.index(), 0, 1, &node));
    peer.send({Kind::kSend, 7});
    const std::string text = Network{&node}.next(node).text;
    EXPECT_NE(text.find(" pid " + std::to_string(getpid()) + " ("), std::string::npos) << text;
    EXPECT_NE(text.find("provider never does"), std::string::npos) << text;
}

TEST(ForeignPeer, ThatAcknowledgesAReadAndFallsSilentIsGivenUp) {
    const Setting timeout{"UCTUD_PEER_TIMEOUT", "300ms"};
    const WithoutThreads polled;
    Node node;
    RawPeer peer{node};
    check(fi_read(node.ep, nullptr, 0, nullptr, peer.index(), 0, 1, &node));
    // The second carries the acknowledgement, if the first has crossed the read.
    for (int i = 0; i < 2; ++i) peer.send({{.kind = Kind::kFlow}});
    EXPECT_EQ(Network{&node}.next(node).err, FI_ETIMEDOUT);
}

}  // namespace
}  // namespace fabric_test
