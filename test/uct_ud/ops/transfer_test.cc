// Large messages among others: their turns, their cancellation, and lists of pieces.
#include "support/fixtures.h"
#include "support/instructions.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Transfers);
using TransfersOnTheWire = WireTest;

constexpr std::size_t kBulk = 8 << 20;

/// The node takes each offer into a buffer of its own.
struct Taker {
    struct Taken {
        std::span<std::byte> bytes;
        Done* done;
    };

    Taker(Rig& rig, Node& node) {
        node.on_offer = [this, &rig](Message&, Offer& offer) {
            const Taken& next = taken.emplace_back(rig.buffer(offer.size()), &rig.done());
            EXPECT_EQ(offer.accept(next.bytes, *next.done), Status::kInProgress);
        };
    }
    [[nodiscard]] bool has_begun(std::size_t index) const {
        return taken.size() > index && has_pattern(taken[index].bytes.first(1000), 1);
    }

    std::deque<Taken> taken;
};

Done& send_large(Rig& rig, Stream& on, RegisteredBytes payload) {
    Done& sent = rig.done();
    Status status = Status::kNoResource;
    EXPECT_TRUE(rig.wait([&] {
        if (status == Status::kNoResource) status = on->am_large(kTextId, {}, payload, &sent);
        return status == Status::kInProgress;
    }));
    return sent;
}

TEST_P(Transfers, AShortOneOvertakesAnyNumberOfLongOnes) {
    config.max_window = 32;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const auto source = buffer(kBulk);
    std::vector<Done*> received;
    b.on_offer = [&, target = buffer(kBulk)](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(target, *received.emplace_back(&done())), Status::kInProgress);
    };
    for (int i = 0; i < 100; ++i) send_large(*this, ab, {source});
    // Answers to offers go in order, as few as two in a round trip, and are not what it overtakes.
    ASSERT_TRUE(wait([&] {
        const auto moving = 100 - std::ranges::count(received, true, &Done::fired);
        return contains(ab.peer()->dump(), "large_incoming: " + std::to_string(moving) + '\n');
    }));
    const std::uint64_t before = b->stats().packets_received;
    ASSERT_EQ(wait(send_large(*this, ab, {source.first(16384)})), Status::kOk);
    EXPECT_EQ(wait(*received.back()), Status::kOk);
    EXPECT_LT(b->stats().packets_received - before, 1000U);
    EXPECT_FALSE(is_error(ab->cancel()));
}

TEST_P(Transfers, LongOnesFinishInOrderUnderEndlessShortOnes) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const auto source = buffer(1 << 20);
    b.on_offer = [&, target = buffer(source.size())](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(target, done()), Status::kInProgress);
    };
    const std::array long_ones{&send_large(*this, ab, {source}), &send_large(*this, ab, {source})};
    int short_ones = 0;
    ASSERT_EQ(ab->am_short(kTextId, {}), Status::kOk);
    ab.fill_window();
    Request& flood = request([&] {
        if (long_ones[1]->fired) return Status::kOk;
        const Status status = ab->am_large(kTextId, {}, {source.first(20'000)}, nullptr);
        short_ones += status == Status::kInProgress ? 1 : 0;
        return status;
    });
    ASSERT_EQ(ab->add_pending(flood), Status::kOk);
    ASSERT_EQ(wait(*long_ones[1]), Status::kOk);
    EXPECT_LT(long_ones[0]->order, long_ones[1]->order);
    EXPECT_GT(short_ones, 100);
    EXPECT_FALSE(is_error(ab->cancel()));
}

TEST_P(Transfers, ASenderCancelsOneWithoutThePeerAndAnotherOfTheSameMemoryArrives) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Taker taker{*this, b};
    const Memory source = memory(a, kBulk);
    fill_pattern(source.bytes, 1);
    Done& first = send_large(*this, ab, source);
    Done& second = send_large(*this, ab, source);
    ASSERT_TRUE(wait([&] { return taker.has_begun(0); }));
    b.pause();
    ASSERT_EQ(ab->cancel_large(first), Status::kOk);
    EXPECT_EQ(ab->cancel_large(first), Status::kBusy);
    EXPECT_EQ(wait(first), Status::kCanceled);
    b.resume();
    EXPECT_EQ(wait(second), Status::kOk);
    EXPECT_EQ(wait(*taker.taken[0].done), Status::kCanceled);
    EXPECT_EQ(wait(*taker.taken[1].done), Status::kOk);
    EXPECT_TRUE(has_pattern(taker.taken[1].bytes, 1));
    ab.send(10);
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Transfers, AReceiverCancelsOneAndItsBufferIsLeftAlone) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Taker taker{*this, b};
    const Memory source = memory(a, kBulk);
    fill_pattern(source.bytes, 1);
    Done& sent = send_large(*this, ab, source);
    ASSERT_TRUE(wait([&] { return taker.has_begun(0); }));
    const auto [target, received] = taker.taken[0];
    a.pause();
    ASSERT_EQ(ab.peer()->cancel_large(*received), Status::kOk);
    EXPECT_EQ(wait(*received), Status::kCanceled);
    fill_pattern(target, 2);
    a.resume();
    EXPECT_EQ(wait(sent), Status::kDeclined);
    EXPECT_EQ(a->deregister_memory(source.region), Status::kOk);
    ab.send(10);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(has_pattern(target, 2));
}

TEST_P(Transfers, AnOfferThatWasCanceledUndecidedHoldsUpNoFlushAndFailsWhenAccepted) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Done& sent = send_large(*this, ab, {buffer(5000)});
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    ASSERT_EQ(ab->cancel_large(sent), Status::kOk);
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_EQ(sent.status, Status::kCanceled);
    Done& received = done();
    ASSERT_EQ(b.offers.at(0).offer->accept(buffer(5000), received), Status::kInProgress);
    EXPECT_EQ(wait(received), Status::kCanceled);
    ab.send(10);
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Transfers, ListsOfPiecesNeedNotMatchAtTheTwoEnds) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    constexpr std::array<std::size_t, 9> kSizes{0, 1, 30'000, 0, 7, 4096, 100, 9000, 65'536};
    const auto whole = buffer(500'000);
    fill_pattern(whole, 3);
    std::vector<RegisteredBytes> pieces;
    std::size_t size = 0;
    for (std::size_t i = 0; i < 4 * kSizes.size(); ++i) {
        const std::size_t length = kSizes[i % kSizes.size()];
        const Memory piece = i % 4 == 3 || length == 0 ? Memory{buffer(length)} : memory(a, length);
        std::ranges::copy(whole.subspan(size, length), piece.bytes.begin());
        pieces.push_back(piece);
        size += length;
    }
    std::vector<std::span<std::byte>> targets;
    for (std::size_t room = 0; room < size; room += targets.back().size()) {
        targets.push_back(buffer(targets.size() % 50 * 37));
    }
    Done& received = done();
    b.on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.size(), size);
        EXPECT_EQ(offer.accept_iov(std::vector{targets}, received), Status::kInProgress);
    };
    Done& sent = done();
    ASSERT_EQ(ab->am_large_iov(kTextId, {}, std::vector{pieces}, &sent), Status::kInProgress);
    ASSERT_EQ(wait(received), Status::kOk);
    EXPECT_EQ(wait(sent), Status::kOk);
    std::vector<std::byte> joined;
    for (const auto target : targets) joined.insert(joined.end(), target.begin(), target.end());
    EXPECT_TRUE(has_pattern(std::span{joined}.first(size), 3));
    EXPECT_EQ(std::ranges::count(std::span{joined}.subspan(size), std::byte{}),
              std::ssize(joined) - static_cast<std::ptrdiff_t>(size));
    EXPECT_EQ(a->deregister_memory(pieces[2].region), Status::kOk);
}

// AddressSanitizer sees a device or a resend that reads the buffer after its completion.
TEST_F(TransfersOnTheWire, ACanceledBufferIsFreedInItsCompletionUnderLateDmaAndLoss) {
    for (const std::size_t size : {std::size_t{9000}, kBulk}) {
        Node& a = add();
        Node& b = add();
        Stream& ab = establish(a, b);
        Taker taker{*this, b};
        a.device().options().read_delay = 200 * kMicrosecond;
        auto source = std::make_unique<std::vector<std::byte>>(size);
        MemoryRegion* region = *a->register_memory(*source);
        watch(Fate::kDrop, a, Type::kSegment, 2);
        Done& sent = send_large(*this, ab, {*source, region});
        ASSERT_TRUE(wait([&] { return a.device().holds(*source); }));
        sent.then = [&] {
            EXPECT_FALSE(a.device().holds(*source));
            EXPECT_EQ(a->deregister_memory(region), Status::kOk);
            source.reset();
        };
        ASSERT_EQ(ab->cancel_large(sent), Status::kOk);
        EXPECT_EQ(wait(sent), Status::kCanceled);
        EXPECT_EQ(wait(*taker.taken.at(0).done), Status::kCanceled);
        ab.send(10);
        EXPECT_TRUE(deliver(ab));
        EXPECT_TRUE(buffers_return(a));
    }
}

/// Counts calls on the newest of `count` large messages, in each of its states.
void call_among(std::size_t count) {
    Rig rig;
    Node& a = rig.add();
    Node& b = rig.add();
    Stream& ab = rig.establish(a, b);
    Endpoint& ba = *b.accepted.at(0);
    const auto bytes = rig.buffer(8);
    Done* sent = nullptr;
    Done* received = nullptr;
    Done* previous = nullptr;
    const auto offer_all = [&] {
        b.offers.clear();
        for (std::size_t i = 0; i < count; ++i) sent = &send_large(rig, ab, {bytes});
        EXPECT_TRUE(rig.wait([&] { return b.offers.size() == count; }));
        rig.run_for(10 * kMillisecond);
    };
    const auto accept_all = [&](std::span<std::byte> target) {
        for (const Node::Offered& each : b.offers) {
            previous = std::exchange(received, &rig.done());
            EXPECT_EQ(each.offer->accept(target, *received), Status::kInProgress);
        }
    };
    const auto cancel = [](Endpoint& on, const Done& completion, Status expected = Status::kOk) {
        Status status = Status::kInProgress;
        counted([&] { status = on.cancel_large(completion); });
        EXPECT_EQ(status, expected);
    };
    rig.net().set_hook([](const sim::Packet& packet) {
        return packet.is(wire::Type::kMessage) ? sim::Fate::kDrop : sim::Fate::kDeliver;
    });

    offer_all();
    cancel(ab.endpoint(), *sent);
    cancel(ab.endpoint(), rig.done(), Status::kBusy);
    counted([&] { b.offers[count - 1].offer->decline(); });
    counted(
        [&, &done = rig.done()] { std::ignore = b.offers[count - 2].offer->accept(bytes, done); });

    offer_all();
    // Behind a message that never arrives, those that need no segment all wait for its ACK.
    EXPECT_EQ(ab->am_short(kTextId, {}), Status::kOk);
    accept_all({});
    EXPECT_EQ(rig.wait(*received), Status::kOk);
    rig.run_for(10 * kMillisecond);
    EXPECT_FALSE(sent->fired);
    cancel(ab.endpoint(), *sent);
    rig.net().set_hook({});

    offer_all();
    accept_all(bytes);
    cancel(ba, *received);  // before its answer has left
    rig.net().set_hook([](const sim::Packet& packet) {
        return packet.is(wire::Type::kSegment) ? sim::Fate::kDrop : sim::Fate::kDeliver;
    });
    rig.run_for(10 * kMillisecond);
    cancel(ba, *previous);
}

TEST(TransferCosts, DoNotGrowWithTheNumberOfTransfers) {
    const auto few = count_instructions([] { call_among(100); });
    if (few.empty()) GTEST_SKIP() << "processes cannot be traced here";
    const auto many = count_instructions([] { call_among(2000); });
    for (std::size_t call = 0; call < few.size(); ++call) {
        EXPECT_LT(many.at(call), 2 * few[call]) << "call " << call;
    }
}

}  // namespace
}  // namespace uct_ud::test
