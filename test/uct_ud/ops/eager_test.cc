// Messages of several packets, as their sender and their handlers see them.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(EagerMessages);

/// Around the ends of one, two and three packets, and up to the limit.
std::vector<std::size_t> eager_sizes(std::size_t one_packet) {
    const std::size_t part = one_packet - 8;
    return {kMinPayload,  one_packet, one_packet + 1, 2 * part - 1,  2 * part,
            2 * part + 1, 3 * part,   65536,          kMaxEager - 1, kMaxEager};
}

TEST_P(EagerMessages, EverySizeArrivesJoinedAndInParts) {
    for (const std::uint32_t mtu : {256U, 1021U, config.mtu}) {
        config.mtu = mtu;
        Node& b = add();
        Stream& ab = establish(add(), b);
        std::vector<std::size_t> lengths;
        b.on_message = [&](Message& message) { lengths.push_back(message.data().size()); };
        for (const bool in_parts : {false, true}) {
            b.take_parts(in_parts);
            for (const std::size_t size : eager_sizes(ab->max_message())) {
                ab.send(1, size);
                ASSERT_TRUE(deliver(ab)) << size;
                const bool is_cut = in_parts && size > ab->max_message();
                const std::size_t part = is_cut ? ab->max_message() - 8 : size;
                std::vector<std::size_t> expected(size / part, part);
                if (size % part > 0) expected.push_back(size % part);
                EXPECT_EQ(std::exchange(lengths, {}), expected) << size << " at MTU " << mtu;
            }
        }
        b.on_message = nullptr;
        EXPECT_TRUE(buffers_return(b));
    }
}

TEST_P(EagerMessages, OneByteBeyondTheLimitSendsNothing) {
    Stream& ab = establish(add(), add());
    const std::uint32_t mark = ab->mark();
    const std::span<const std::byte> most = buffer(kMaxEager);
    EXPECT_EQ(ab.try_send(kMaxEager + 1), Status::kTooLarge);
    EXPECT_EQ(ab->am_eager_iov(kTextId, std::array{most, most.first(1)}), Status::kTooLarge);
    EXPECT_EQ(ab->mark(), mark);
}

TEST_P(EagerMessages, PiecesMayBeEmptyAndEndAnywhere) {
    Node& b = add();
    Stream& ab = establish(add(), b);
    const std::size_t part = ab->max_message() - 8;
    const std::span source = buffer(kMaxEager);
    fill_pattern(source, 3);
    const std::vector<std::vector<std::size_t>> cuts{
        {},
        {0, 0},
        {0, 5, 0},
        {0, 0, 3 * part, 0, 0},
        {part, 0, part, 0, 1},
        {1, part - 1, 1, 2 * part, 0},
        std::vector<std::size_t>(1024, kMaxEager / 1024)};
    for (const std::vector<std::size_t>& lengths : cuts) {
        std::vector<std::span<const std::byte>> pieces;
        std::size_t size = 0;
        for (const std::size_t length : lengths) {
            pieces.push_back(length > 0 ? source.subspan(size, length) : std::span<std::byte>{});
            size += length;
        }
        ASSERT_EQ(ab->am_eager_iov(kTextId, pieces), Status::kOk);
        ASSERT_EQ(flush(ab.endpoint()), Status::kOk);
        EXPECT_TRUE(std::exchange(b.texts, {}) == Texts{text_of(source.first(size))}) << size;
    }
}

TEST_P(EagerMessages, KeepTheirPlaceAmongOtherKindsInABatchOrNot) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::string several(2 * ab->max_message(), 'e');
    const Memory zero_copy = memory(a, 1);
    zero_copy.bytes[0] = std::byte{'z'};
    const RegisteredBytes piece = zero_copy;
    b.on_offer = [&](Message& header, Offer& offer) {
        b.texts.push_back(text_of(header.data()));
        EXPECT_EQ(offer.accept(buffer(offer.size()), done()), Status::kInProgress);
    };
    const RegisteredBytes payload{buffer(9000)};
    // A slow round trip may have cut the window below these eleven packets.
    const auto send = [&](Status expected, auto call) {
        Status status = Status::kNoResource;
        EXPECT_TRUE(wait([&] { return (status = call()) != Status::kNoResource; }));
        EXPECT_EQ(status, expected);
    };
    for (const bool batched : {false, true}) {
        if (batched) a->begin_batch();
        send(Status::kOk, [&] { return ab->am_short(kTextId, bytes_of("a")); });
        send(Status::kOk, [&] { return ab->am_eager(kTextId, bytes_of("b")); });
        send(Status::kOk, [&] { return ab->am_eager(kTextId, bytes_of(several)); });
        send(Status::kOk, [&] { return ab->am_short(kTextId, bytes_of("b")); });
        send(Status::kInProgress,
             [&] { return ab->am_large(kTextId, bytes_of("l"), payload, nullptr); });
        send(Status::kOk, [&] { return ab->am_eager(kTextId, bytes_of(several)); });
        send(Status::kInProgress, [&] { return ab->am_zcopy(kTextId, {}, {&piece, 1}, nullptr); });
        if (batched) a->end_batch();
        ASSERT_EQ(flush(ab.endpoint()), Status::kOk);
        EXPECT_TRUE(std::exchange(b.texts, {}) ==
                    (Texts{"a", "b", several, "b", "l", several, "z"}));
    }
}

TEST_P(EagerMessages, AreAcceptedBeforeTheHandshakeEnds) {
    Stream& ab = connect(add(), add());
    ASSERT_EQ(ab.try_send(kMaxEager), Status::kOk);
    EXPECT_FALSE(ab->connected());
    EXPECT_TRUE(deliver(ab));
}

TEST_P(EagerMessages, PendingRequestsSendThemInTheirTurn) {
    Stream& ab = establish(add(), add());
    ab.fill_window(20'000);
    const std::uint32_t before = ab.sent();
    for (const std::size_t size : {kMaxEager, Stream::kSmall, std::size_t{9000}}) {
        ASSERT_EQ(ab->add_pending(request([&ab, size] { return ab.try_send(size); })), Status::kOk);
    }
    EXPECT_EQ(ab.try_send(9000), Status::kNoResource);
    EXPECT_TRUE(wait([&] { return ab.received() == before + 3; }));
}

TEST_P(EagerMessages, NeedNoMoreSendBuffersThanThereAre) {
    config.tx_buffers = 8;
    config.tx_queue_depth = 4;
    config.tx_overflow = 0;
    Node& a = add();
    Stream& ab = establish(a, add());
    ASSERT_EQ(ab.try_send(kMaxEager), Status::kOk);
    ab.send(5, 50'000);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(a));
}

TEST_P(EagerMessages, AHandlerRepliesWithTheJoinedBytes) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.on_message = [](Message& message) {
        EXPECT_EQ(message.offset(), 0U);
        EXPECT_EQ(message.whole_size(), 30'000U);
        EXPECT_TRUE(message.is_last_part());
        EXPECT_EQ(message.endpoint().am_eager(kTextId, message.data()), Status::kOk);
    };
    ab.send(1, 30'000);
    ASSERT_TRUE(wait([&] { return !a.texts.empty(); }));
    EXPECT_TRUE(read_payload(bytes_of(a.texts[0])));
}

TEST_P(EagerMessages, KeptOnesAndKeptPartsStayIntactBehindTheirHeadroom) {
    config.rx_headroom = 64;
    Node& b = add();
    Stream& ab = establish(add(), b);
    std::vector<std::pair<KeptMessage, std::string>> kept;
    b.on_message = [&](Message& message) {
        const bool in_place = message.keeps_in_place();
        const KeptMessage held = message.keep();
        EXPECT_EQ(held.data.data() == message.data().data(), in_place);
        kept.emplace_back(held, text_of(message.data()));
        std::fill_n(const_cast<std::byte*>(held.data.data()) - 64, 64, std::byte{0xff});
    };
    for (const bool in_parts : {false, true}) {
        b.take_parts(in_parts);
        ab.send(3, 20'000);
        ASSERT_TRUE(deliver(ab));
    }
    EXPECT_GT(kept.size(), 6U);
    for (const auto& [held, text] : kept) {
        EXPECT_TRUE(text_of(held.data) == text);
        held.descriptor->release();
    }
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(EagerMessages, AGracefulCloseDeliversAllOfOne) {
    Stream& ab = establish(add(), add());
    ASSERT_EQ(ab.try_send(kMaxEager), Status::kOk);
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(ab.received(), 2U);
}

}  // namespace
}  // namespace uct_ud::test
