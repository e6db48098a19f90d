// Segments that arrive before their turn, and those that name a wrong place.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

/// The segments of one message are held, for a test to deliver as it likes.
class EarlySegments : public WireTest {
  protected:
    static constexpr std::size_t kCount = 5;
    static constexpr std::size_t kEach = 1000;
    static constexpr std::size_t kSize = kCount * kEach;
    static constexpr std::size_t kMargin = 64;

    EarlySegments() {
        config.mtu = kEach + wire::kHeaderSize + wire::kSegmentSize;
        config.max_offers = 4;
        a = &add();
        b = &add();
        ab = &establish(*a, *b);
        const Memory source = memory(*a, kSize);
        fill_pattern(source.bytes, 1);
        b->on_offer = [this](Message&, Offer& offer) {
            const std::array pieces{target.first(1), target.subspan(1, 0), target.subspan(1, 2500),
                                    target.subspan(2501)};
            EXPECT_EQ(offer.accept_iov(pieces, received), Status::kInProgress);
        };
        hold();
        EXPECT_EQ((*ab)->am_large(kTextId, {}, source, &finished), Status::kInProgress);
        EXPECT_TRUE(wait([this] { return net().held().size() == kCount; }));
        b->on_offer = {};
        segments = std::exchange(net().held(), {});
        a->pause();
    }

    void hold() {
        watch([](const Packet& each) {
            return each.is(Type::kSegment) ? Fate::kHold : Fate::kDeliver;
        });
    }
    void arrive(std::initializer_list<std::size_t> which) {
        for (const std::size_t index : which) net().inject(segments.at(index));
        run_for(20 * kMicrosecond);
    }
    void go_on() {
        watch();
        a->resume();
    }
    void set_offset(std::size_t index, std::size_t offset) {
        std::byte* const body = &segments.at(index).bytes[wire::kHeaderSize];
        wire::write_segment(body, wire::read_segment(body).transfer, offset);
    }
    static bool is_blank(std::span<const std::byte> bytes) {
        return std::ranges::count(bytes, std::byte{}) == std::ssize(bytes);
    }
    [[nodiscard]] bool has_blank_margins() const {
        return is_blank(whole.first(kMargin)) && is_blank(whole.last(kMargin));
    }
    void expect_no_harm() {
        go_on();
        ab->send(5);
        EXPECT_TRUE(deliver(*ab));
        EXPECT_TRUE(buffers_return(*b));
    }

    Node* a = nullptr;
    Node* b = nullptr;
    Stream* ab = nullptr;
    std::span<std::byte> whole = buffer(kSize + 2 * kMargin);
    std::span<std::byte> target = whole.subspan(kMargin, kSize);
    Done& finished = done();
    Done& received = done();
    std::vector<Packet> segments;
};

TEST_F(EarlySegments, GoStraightIntoAListOfBuffersAndCountOnce) {
    arrive({4, 2, 2, 3, 4, 1});
    EXPECT_FALSE(received.fired);
    EXPECT_FALSE(is_blank(target.last(kEach)));
    EXPECT_EQ((*b)->stats().rx_spare_buffers_in_use, 0U);
    arrive({0});
    EXPECT_EQ(wait(received, 0), Status::kOk);
    EXPECT_TRUE(has_pattern(target, 1) && has_blank_margins());
    expect_no_harm();
    EXPECT_EQ(wait(finished), Status::kOk);
    EXPECT_EQ((*a)->stats().resends, 0U);
}

TEST_F(EarlySegments, AreNotResentWithTheOneThatIsLost) {
    arrive({4, 0, 3, 1});
    expect_no_harm();
    EXPECT_EQ(wait(received), Status::kOk);
    EXPECT_TRUE(has_pattern(target, 1));
    EXPECT_EQ(sent(*a, Type::kSegment).size(), 1U);
}

TEST_F(EarlySegments, TakeNoRoomFromAnEarlyOffer) {
    arrive({1, 2, 3, 4});
    ASSERT_EQ((*ab)->am_large(kTextId, {}, {buffer(1)}, nullptr), Status::kInProgress);
    run_for(20 * kMicrosecond);
    arrive({0});
    EXPECT_EQ(b->offers.size(), 2U);
}

TEST_F(EarlySegments, WriteNothingOnceTheReceiverHasCanceled) {
    arrive({3});
    ASSERT_EQ(ab->peer()->cancel_large(received), Status::kOk);
    EXPECT_EQ(wait(received), Status::kCanceled);
    std::ranges::fill(target, std::byte{});
    arrive({4, 1, 0, 2});
    expect_no_harm();
    EXPECT_TRUE(is_blank(whole));
}

TEST_F(EarlySegments, DoNotHideThatTheSenderHasCanceled) {
    arrive({4, 3, 1});
    ASSERT_EQ((*ab)->cancel_large(finished), Status::kOk);
    expect_no_harm();
    EXPECT_EQ(wait(finished), Status::kCanceled);
    EXPECT_EQ(wait(received), Status::kCanceled);
}

TEST_F(EarlySegments, AreNotAcknowledgedAsDeliveredAfterAClose) {
    arrive({4, 3, 2, 1});
    // A message that is never acknowledged keeps the closed endpoint receiving.
    watch(Fate::kDrop, *b, Type::kMessage, 1000);
    ASSERT_EQ(ab->peer()->am_short(kTextId, {}), Status::kOk);
    ASSERT_EQ(ab->peer()->close(CloseMode::kGraceful, nullptr), Status::kInProgress);
    arrive({0});
    go_on();
    EXPECT_EQ(wait(received), Status::kCanceled);
    EXPECT_EQ(wait(finished), Status::kClosedByPeer);
}

TEST_F(EarlySegments, OneThatEndsBeyondTheBufferFailsItsConnectionInItsTurn) {
    set_offset(1, kSize - kEach + 1);
    arrive({1});
    EXPECT_TRUE(is_blank(whole));
    arrive({0});
    EXPECT_EQ(wait(received), Status::kProtocolError);
    EXPECT_TRUE(has_blank_margins() && buffers_return(*b));
}

TEST_F(EarlySegments, OneThatStartsBeforeTheBufferFailsItsConnection) {
    set_offset(0, SIZE_MAX);
    arrive({0});
    EXPECT_EQ(wait(received), Status::kProtocolError);
    EXPECT_TRUE(is_blank(whole));
}

TEST_F(EarlySegments, OneThatRepeatsAPlaceFailsItsConnectionRatherThanLeaveAHole) {
    set_offset(2, kEach);
    arrive({3, 4, 0, 2, 1});
    EXPECT_EQ(wait(received), Status::kProtocolError);
    EXPECT_TRUE(has_blank_margins() && buffers_return(*b));
}

}  // namespace
}  // namespace uct_ud::test
