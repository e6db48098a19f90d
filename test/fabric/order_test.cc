// What may overtake the bytes of a long message or write.
#include "node.h"

namespace fabric_test {
namespace {

constexpr std::uint64_t kAfterSends = FI_ORDER_WAS | FI_ORDER_RAS;

/// The receives of `b` make an entry only on request.
class Order : WithoutThreads, public testing::Test {
  protected:
    Node a{{.edit_hints = [](fi_info& h) { h.tx_attr->msg_order = kAfterSends; }}};
    Node b{{.bind_flags = FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION}};
    fi_addr_t to_b = a.insert(b);
    Network net{&a, &b};
    Bytes sent = pattern(kLarge);
    Window window{b, Bytes(kLarge), 1};
};

TEST_F(Order, OfAccessesAfterSendsIsGrantedOnlyOnRequest) {
    EXPECT_EQ(a.info->tx_attr->msg_order & a.info->rx_attr->msg_order & kAfterSends, kAfterSends);
    EXPECT_EQ((b.info->tx_attr->msg_order | b.info->rx_attr->msg_order) & kAfterSends, 0U);
}

TEST_F(Order, AWriteLandsAfterAnEarlierLongMessage) {
    b.receive(window.bytes, 1);
    a.send(to_b, sent, 1);
    Bytes written = pattern(8, 1), expected = sent;
    std::ranges::copy(written, expected.begin());
    check(fi_writedata(a.ep, written.data(), 8, nullptr, 9, to_b, 0, 1, &written));
    EXPECT_EQ(net.next(b).data, 9U);
    EXPECT_TRUE(window.bytes == expected);
}

TEST_F(Order, AReadSeesAnEarlierLongMessageAndIsNotOvertaken) {
    Bytes read(8), later = pattern(8, 1);
    b.receive(window.bytes, 1);
    b.receive(window.bytes, 2);
    a.send(to_b, sent, 1);
    check(fi_read(a.ep, read.data(), 8, nullptr, to_b, 0, 1, &read));
    a.send(to_b, later, 2);
    net.run_until([&] { return a.events.size() == 3; });
    EXPECT_EQ(read, pattern(8));
}

TEST_F(Order, AnUnmatchedMessageHoldsUpNoAccess) {
    a.send(to_b, sent, 1);
    check(fi_writedata(a.ep, sent.data(), 8, nullptr, 9, to_b, 0, 1, &a));
    EXPECT_EQ(net.next(b).data, 9U);
}

TEST_F(Order, TheEntryOfALaterMessageStandsForALongOneThatMakesNone) {
    Bytes last;
    b.receive(window.bytes, 1);
    check(b.receive_with(FI_COMPLETION, 2, &last));
    a.send(to_b, sent, 1);
    a.send(to_b, last, 2);
    EXPECT_EQ(net.next(b).op_context, &last);
    EXPECT_TRUE(window.bytes == sent);
}

TEST_F(Order, AMessageArrivesAfterAnEarlierLongWriteAndItsEntry) {
    Bytes last;
    net.exchange(a, b);
    check(b.receive_with(FI_COMPLETION, 2, &last));
    check(fi_writedata(a.ep, sent.data(), kLarge, nullptr, 9, to_b, 0, 1, &sent));
    a.send(to_b, last, 2);
    EXPECT_EQ(net.next(b).data, 9U);
    EXPECT_TRUE(window.bytes == sent);
    EXPECT_EQ(net.next(b).op_context, &last);
}

TEST_F(Order, LongWritesOfAnySizesLandAndCompleteInOrder) {
    std::vector<Bytes> writes;
    for (const std::size_t size : {kLarge, kLarge, kLarge / 2, kLarge - 1, kLarge / 3, kSmall}) {
        writes.push_back(pattern(size, writes.size()));
    }
    Bytes expected(kLarge);
    for (Bytes& bytes : writes) {
        const std::size_t at = kLarge - bytes.size();  // Where a longer one arrives last.
        check(fi_write(a.ep, bytes.data(), bytes.size(), nullptr, to_b, at, 1, &bytes));
        check(fi_write(a.ep, sent.data(), bytes.size(), nullptr, to_b, 0, 99, &sent));
        std::ranges::copy_backward(bytes, expected.end());
    }
    for (const Bytes& bytes : writes) {
        EXPECT_EQ(net.next(a).op_context, &bytes);
        EXPECT_EQ(net.next(a).err, FI_ENOKEY);
    }
    EXPECT_TRUE(window.bytes == expected);
}

}  // namespace
}  // namespace fabric_test
