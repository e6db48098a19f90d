// Marks tell which messages the peer's handlers have got.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Marks : public WireTest {
  protected:
    Marks() { options.first_psn = 0U - 3; }

    static std::uint32_t mark_after(Stream& stream, std::size_t size) {
        EXPECT_EQ(stream.try_send(size), Status::kOk);
        return stream->mark();
    }

    void wait_until_idle(Node& node) {
        ASSERT_TRUE(wait([&] { return node->stats().active_endpoints == 0; }));
    }
};

TEST_F(Marks, OneIsDeliveredWithTheLastPartBeforeItAndNothingIsSentToAsk) {
    Node& a = add();
    Stream& ab = connect(a, add());
    EXPECT_TRUE(ab->has_delivered(ab->mark()));
    const std::uint32_t first = mark_after(ab, Stream::kSmall);
    const std::uint32_t second = mark_after(ab, 20'000);
    EXPECT_FALSE(ab->has_delivered(first));
    watch([second](const Packet& packet) {
        const bool is_last = packet.is(Type::kPart) && packet.header().psn.next() == Psn{second};
        return is_last ? Fate::kDrop : Fate::kDeliver;
    });
    run_for(20 * kMillisecond);
    const std::uint64_t packets = a->stats().packets_sent;
    EXPECT_TRUE(ab->has_delivered(first));
    EXPECT_FALSE(ab->has_delivered(second));
    EXPECT_EQ(a->stats().packets_sent, packets);
    watch();
    EXPECT_TRUE(wait([&] { return ab->has_delivered(second); }));
    EXPECT_EQ(ab.received(), 2U);
}

TEST_F(Marks, WaitForTheHandlerOfAnOfferAndNotForItsPayload) {
    Node& b = add();
    Stream& ab = establish(add(), b);
    b.host().set_polling(sim::Polling::kBackground);
    ASSERT_EQ(ab->am_large(kTextId, {}, {buffer(9000)}, nullptr), Status::kInProgress);
    const std::uint32_t mark = ab->mark();
    EXPECT_FALSE(wait([&] { return ab->has_delivered(mark); }, kSecond));
    b.resume();
    EXPECT_TRUE(wait([&] { return ab->has_delivered(mark); }));
    EXPECT_EQ(b.offers.size(), 1U);
    EXPECT_EQ(ab->flush(), Status::kInProgress);
}

TEST_F(Marks, OutlastAnIdleTime) {
    Node& a = add();
    Stream& ab = establish(a, add());
    const std::uint32_t first = mark_after(ab, 20'000);
    wait_until_idle(a);
    EXPECT_EQ(ab->mark(), first);
    EXPECT_TRUE(ab->has_delivered(first));
    EXPECT_EQ(a->stats().active_endpoints, 0U);
    EXPECT_FALSE(ab->has_delivered(mark_after(ab, Stream::kSmall)));
    EXPECT_TRUE(ab->has_delivered(first));
}

TEST_F(Marks, TellAfterAFailureWhatHadArrived) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.on_message = [](Message& message) { EXPECT_EQ(message.endpoint().close(), Status::kOk); };
    const std::uint32_t arrived = mark_after(ab, 9000);
    const std::uint32_t lost = mark_after(ab, 9000);
    ASSERT_EQ(wait_for_failure(a), Status::kClosedByPeer);
    for (const bool idle : {false, true}) {
        if (idle) wait_until_idle(a);
        EXPECT_TRUE(ab->has_delivered(arrived));
        EXPECT_FALSE(ab->has_delivered(lost));
        EXPECT_EQ(ab->mark(), lost);
    }
}

}  // namespace
}  // namespace uct_ud::test
