// Messages of any size, which move once the receiver has found a place for them.
#include <sys/mman.h>
#include <unistd.h>

#include "common/file_descriptor.h"
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

/// One large message from `a` to `b`, taken a step at a time.
struct Transfer {
    Transfer(Rig& owner, Node& a, Stream& ab, std::size_t size, bool registered = true)
        : rig{owner},
          source{registered && size > 0 ? rig.memory(a, size) : Memory{rig.buffer(size)}} {
        fill_pattern(source.bytes, size);
        Status status = Status::kNoResource;
        const auto offer = [&] {
            status = ab->am_large(kTextId, bytes_of(std::to_string(size)), source, &sent);
            return status != Status::kNoResource;  // as it may be on a shallow send queue
        };
        EXPECT_TRUE(offer() || rig.wait(offer));
        EXPECT_EQ(status, Status::kInProgress);
    }

    void accept(Offer& offer, std::size_t room) {
        EXPECT_EQ(offer.size(), source.bytes.size());
        // The byte after the room shows an overrun.
        target = rig.buffer(room + 1);
        EXPECT_EQ(offer.accept(target.first(room), received), Status::kInProgress);
    }

    void expect_intact() {
        ASSERT_EQ(rig.wait(received), Status::kOk);
        const std::size_t size = std::min(source.bytes.size(), target.size() - 1);
        EXPECT_TRUE(has_pattern(target.first(size), source.bytes.size()));
        EXPECT_TRUE(std::all_of(target.begin() + static_cast<std::ptrdiff_t>(size), target.end(),
                                [](std::byte byte) { return byte == std::byte{0}; }));
        EXPECT_EQ(rig.wait(sent), Status::kOk);
    }

    Rig& rig;
    Memory source;
    std::span<std::byte> target;
    Done& sent = rig.done();
    Done& received = rig.done();
};

Offer& wait_for_offer(Rig& rig, Node& node, std::size_t index = 0) {
    if (!rig.wait([&] { return node.offers.size() > index; })) throw std::runtime_error{"no offer"};
    return *node.offers[index].offer;
}

UCTUD_ON_EVERY_DATAPATH(Large);

TEST_P(Large, EverySizeArrivesFromRegisteredAndPlainMemory) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::size_t packet = ab->max_message();
    for (const std::size_t size :
         {0UL, 1UL, packet - 1, packet, packet + 1, 3 * packet, kMebibyte + 5}) {
        for (const bool registered : {true, false}) {
            SCOPED_TRACE(std::to_string(size) + (registered ? " registered" : " plain"));
            Transfer transfer{*this, a, ab, size, registered};
            b.on_offer = [&](Message&, Offer& offer) { transfer.accept(offer, size); };
            transfer.expect_intact();
            EXPECT_EQ(b.offers.back().header, std::to_string(size));
        }
    }
    EXPECT_TRUE(buffers_return(a));
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(Large, OnlyWhatFitsTheBufferMoves) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    for (const std::size_t room : {0UL, 1UL, 5000UL, kMebibyte + 100}) {
        const std::uint64_t before = a->stats().packets_sent;
        Transfer transfer{*this, a, ab, kMebibyte};
        b.on_offer = [&](Message&, Offer& offer) { transfer.accept(offer, room); };
        transfer.expect_intact();
        if (room < kMebibyte) {
            EXPECT_LT(a->stats().packets_sent - before, 100U);
        }
    }
}

TEST_P(Large, ADeclinedMessageEndsWithDeclinedAndTheEndpointGoesOn) {
    Node& a = add();
    Node& b = add();
    Stream& ab = connect(a, b);
    Transfer transfer{*this, a, ab, kMebibyte};
    wait_for_offer(*this, b).decline();
    EXPECT_EQ(wait(transfer.sent), Status::kDeclined);
    EXPECT_EQ(a->deregister_memory(transfer.source.region), Status::kOk);
    ab.send(5);
    EXPECT_TRUE(deliver(ab));
}

TEST_P(Large, AnUnacceptedMessageCostsNoBuffersAndBlocksNothing) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Transfer waiting{*this, a, ab, 4 * kMebibyte};
    Offer& offer = wait_for_offer(*this, b);
    ASSERT_TRUE(buffers_return(a));
    ASSERT_TRUE(buffers_return(b));
    EXPECT_LT(b->stats().packets_received, 100U);
    EXPECT_LT(b->stats().endpoint_bytes, kMebibyte / 8);

    ab.send(2000);
    ASSERT_TRUE(wait([&] { return ab.is_delivered(); }));
    Transfer later{*this, a, ab, 100'000};
    later.accept(wait_for_offer(*this, b, 1), 100'000);
    later.expect_intact();
    EXPECT_FALSE(waiting.sent.fired);
    EXPECT_EQ(a->deregister_memory(waiting.source.region), Status::kBusy);

    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    waiting.accept(offer, 4 * kMebibyte);
    waiting.expect_intact();
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_LT(waiting.sent.order, flushed.order);
}

TEST_P(Large, SmallMessagesPassALargeOneThatIsMoving) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Transfer transfer{*this, a, ab, 16 * kMebibyte, false};
    transfer.accept(wait_for_offer(*this, b), 16 * kMebibyte);
    ASSERT_TRUE(wait([&] { return has_pattern(transfer.target.first(8), 16 * kMebibyte); }));
    ab.send(10);
    ASSERT_TRUE(wait([&] { return ab.is_delivered(); }));
    EXPECT_FALSE(transfer.received.fired);
    transfer.expect_intact();
}

TEST_P(Large, OffersKeepTheirPlaceAndMayBeAcceptedInAnyOrder) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.on_offer = [&](Message&, Offer&) { EXPECT_EQ(ab.received(), b.offers.size()); };
    std::deque<Transfer> transfers;
    for (std::size_t i = 0; i < 4; ++i) {
        transfers.emplace_back(*this, a, ab, 50'000 + i);
        ASSERT_EQ(ab.try_send(), Status::kOk);
    }
    for (const std::size_t i : {2UL, 0UL, 3UL, 1UL}) {
        transfers[i].accept(wait_for_offer(*this, b, i), 60'000);
    }
    for (Transfer& each : transfers) each.expect_intact();
}

TEST_P(Large, MessagesMoveBothWaysAtOnceAndAcrossDifferentMtus) {
    Node& a = add();
    config.mtu = 256;
    Node& b = add();
    Stream& ab = establish(a, b);
    Transfer down{*this, a, ab, 300'000};
    Transfer up{*this, b, reverse(ab), 400'000};
    down.accept(wait_for_offer(*this, b), 300'000);
    up.accept(wait_for_offer(*this, a), 400'000);
    down.expect_intact();
    up.expect_intact();
}

TEST_P(Large, LimitsGiveAnErrorAtOnce) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::span<std::byte> header = buffer(ab->max_large_header() + 1);
    const Memory source = memory(a, 100);
    const std::span<const std::byte> too_much{source.bytes.data(), a->capabilities().max_large + 1};
    Done& untouched = done();
    EXPECT_EQ(ab->am_large(kTextId, header, source, &untouched), Status::kTooLarge);
    EXPECT_EQ(ab->am_large(kTextId, {}, {too_much}, &untouched), Status::kTooLarge);
    EXPECT_EQ(ab->am_large(kTextId, {}, {header, source.region}, &untouched),
              Status::kInvalidArgument);

    fill_pattern(header, 1);
    KeptMessage kept;
    b.on_offer = [&](Message& message, Offer&) { kept = message.keep(); };
    ASSERT_EQ(ab->am_large(kTextId, header.subspan(1), source, nullptr), Status::kInProgress);
    wait_for_offer(*this, b).decline();
    EXPECT_TRUE(text_of(kept.data) == text_of(header.subspan(1)));
    kept.descriptor->release();
    EXPECT_EQ(untouched.count, 1);
}

TEST_P(Large, OffersBeyondAPeersShareOfTheLimitWaitTheirTurn) {
    Node& a = add();
    config.max_offers = 4;
    Node& b = add();
    Stream& ab = establish(a, b);
    std::deque<Transfer> transfers;
    for (std::size_t i = 0; i < 5; ++i) transfers.emplace_back(*this, a, ab, 10'000 + i);
    wait_for_offer(*this, b, 1);
    run_for(5 * kMillisecond);
    EXPECT_LT(b.offers.size(), 4U) << "one peer has left no room for others";
    // Segments queue behind the offers that are held back, so all are decided first.
    for (std::size_t i = 0; i < 5; ++i) transfers[i].accept(wait_for_offer(*this, b, i), 20'000);
    for (Transfer& transfer : transfers) transfer.expect_intact();
}

TEST_P(Large, AnOfferWithoutAHandlerFailsBothEndpoints) {
    Node& a = add();
    Node& b = add();
    b->set_offer_handler(kTextId, nullptr, nullptr);
    const Transfer transfer{*this, a, establish(a, b), 10'000};
    EXPECT_EQ(wait(transfer.sent), Status::kNoHandler);
    EXPECT_EQ(wait_for_failure(b), Status::kNoHandler);
}

TEST_P(Large, AnOfferOutlivesItsEndpoint) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::array transfers{Transfer{*this, a, ab, 10'000}, Transfer{*this, a, ab, 20'000},
                               Transfer{*this, a, ab, 30'000}};
    wait_for_offer(*this, b, 2);
    ASSERT_EQ(ab->close(CloseMode::kCancel), Status::kInProgress);
    for (const Transfer& each : transfers) EXPECT_EQ(wait(each.sent), Status::kCanceled);
    ASSERT_EQ(wait_for_failure(b), Status::kClosedByPeer);
    run_for(5 * kMillisecond);

    Done& untouched = done();
    EXPECT_EQ(b.offers[0].offer->size(), 10'000U);
    EXPECT_EQ(b.offers[0].offer->accept(buffer(10'000), untouched), Status::kClosedByPeer);
    b.offers[1].offer->decline();
    EXPECT_EQ(b.close(), Status::kOk);
    EXPECT_EQ(untouched.count, 1);
}

TEST_P(Large, AGracefulCloseWaitsForAnOfferToBeAccepted) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Transfer transfer{*this, a, ab, 100'000};
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    transfer.accept(wait_for_offer(*this, b), 100'000);
    transfer.expect_intact();
    EXPECT_EQ(wait(closed), Status::kOk);
}

TEST_P(Large, EitherSideCancellingMidwayEndsBothAndFreesTheBuffers) {
    for (const bool by_sender : {true, false}) {
        Node& a = add();
        Node& b = add();
        Stream& ab = establish(a, b);
        Transfer transfer{*this, a, ab, 16 * kMebibyte, false};
        transfer.accept(wait_for_offer(*this, b), 16 * kMebibyte);
        transfer.received.then = [&] { fill_pattern(transfer.target, 7); };
        ASSERT_TRUE(wait([&] { return has_pattern(transfer.target.first(8), 16 * kMebibyte); }));
        ASSERT_FALSE(is_error((by_sender ? ab.endpoint() : *ab.peer()).close(CloseMode::kCancel)));

        EXPECT_EQ(wait(transfer.sent), by_sender ? Status::kCanceled : Status::kClosedByPeer);
        EXPECT_EQ(wait(transfer.received), by_sender ? Status::kClosedByPeer : Status::kCanceled);
        EXPECT_TRUE(buffers_return(a));
        EXPECT_TRUE(buffers_return(b));
        EXPECT_TRUE(has_pattern(transfer.target, 7)) << "written after its completion";
    }
}

class LargeOnTheWire : public WireTest {
  protected:
    static constexpr Nanos kTimeout = kSecond;

    Node& add_impatient() {
        config.peer_timeout = std::chrono::nanoseconds{kTimeout};
        options.device.read_delay = options.device.completion_delay = 3 * kMicrosecond;
        return add();
    }

    Node& a = add_impatient();
    Node& b = add_impatient();
    Stream& ab = establish(a, b);
};

TEST_F(LargeOnTheWire, MessagesSurviveLossDuplicationAndReordering) {
    net().faults() = {.loss = 0.05, .burst = 0.005, .duplicate = 0.05, .reorder = 0.1};
    for (std::size_t i = 0; i < 20; ++i) {
        Transfer transfer{*this, a, ab, i * 30'001, i % 2 == 0};
        transfer.sent.then = [&] { fill_pattern(transfer.source.bytes, 0); };
        transfer.accept(wait_for_offer(*this, b, i), i * 30'001);
        transfer.expect_intact();
    }
    EXPECT_GT(a->stats().resends, 0U);
}

TEST_F(LargeOnTheWire, RegisteredMemoryIsNotCopied) {
    Transfer transfer{*this, a, ab, kMebibyte};
    transfer.accept(wait_for_offer(*this, b), kMebibyte);
    EXPECT_TRUE(wait([&] { return a.device().holds(transfer.source.bytes); }));
    transfer.sent.then = [&] { EXPECT_FALSE(a.device().holds(transfer.source.bytes)); };
    transfer.expect_intact();
}

TEST_F(LargeOnTheWire, AnOfferMayWaitLongerThanThePeerTimeout) {
    Transfer transfer{*this, a, ab, 100'000};
    Offer& offer = wait_for_offer(*this, b);
    run_for(5 * kTimeout);
    transfer.accept(offer, 100'000);
    transfer.expect_intact();
}

TEST_F(LargeOnTheWire, AReceiverThatDiesWithoutAnsweringFailsTheSend) {
    const Transfer transfer{*this, a, ab, 100'000};
    wait_for_offer(*this, b);
    run_for(10 * kMillisecond);
    b.kill();
    EXPECT_EQ(wait(transfer.sent, 2 * kTimeout), Status::kTimedOut);
}

TEST_F(LargeOnTheWire, AGracefulCloseGivesAnOfferUpAfterThePeerTimeout) {
    const Transfer transfer{*this, a, ab, 100'000};
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    EXPECT_EQ(wait(closed, kTimeout * 9 / 10), Status::kInProgress);
    EXPECT_EQ(wait(closed, kTimeout / 5), Status::kCanceled);
    EXPECT_EQ(transfer.sent.status, Status::kCanceled);
}

TEST_F(LargeOnTheWire, AGracefulCloseKeepsAnOfferWhoseAcceptanceIsInOurOwnQueue) {
    Transfer transfer{*this, a, ab, 100'000};
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    run_for(kTimeout * 9 / 10);
    a.pause();
    send_junk(b, a, 300);
    transfer.accept(wait_for_offer(*this, b), 100'000);
    run_for(kTimeout / 5);
    a.resume();
    EXPECT_EQ(wait(closed), Status::kOk);
    transfer.expect_intact();
}

TEST_F(LargeOnTheWire, BackgroundProgressMovesAMessageThatWasAccepted) {
    Transfer transfer{*this, a, ab, kMebibyte};
    transfer.accept(wait_for_offer(*this, b), kMebibyte);
    for (Node* node : {&a, &b}) node->host().set_polling(sim::Polling::kBackground);
    run_for(10 * kMillisecond);
    EXPECT_TRUE(has_pattern(transfer.target.first(kMebibyte), kMebibyte));
    EXPECT_FALSE(transfer.sent.fired || transfer.received.fired);
    a.resume();
    b.resume();
    transfer.expect_intact();
}

TEST_F(LargeOnTheWire, APartitionMidwayFailsBothSides) {
    Transfer transfer{*this, a, ab, 4 * kMebibyte};
    transfer.accept(wait_for_offer(*this, b), 4 * kMebibyte);
    ASSERT_TRUE(wait([&] { return has_pattern(transfer.target.first(100'000), 4 * kMebibyte); }));
    net().partition(a.host(), b.host());
    EXPECT_EQ(wait(transfer.sent, 2 * kTimeout), Status::kTimedOut);
    EXPECT_EQ(wait(transfer.received, kTimeout), Status::kTimedOut);
    EXPECT_EQ(a->deregister_memory(transfer.source.region), Status::kOk);
}

/// One mebibyte mapped over and over, except that the last is its own.
class RepeatedMemory {
  public:
    explicit RepeatedMemory(std::size_t size) {
        constexpr int kAccess = PROT_READ | PROT_WRITE;
        const FileDescriptor file{memfd_create("repeated", MFD_CLOEXEC)};
        void* start =
            mmap(nullptr, size, kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED || ftruncate(file.get(), kMebibyte) != 0) throw std::bad_alloc{};
        bytes = {static_cast<std::byte*>(start), size};
        for (std::size_t offset = 0; offset + kMebibyte < size; offset += kMebibyte) {
            EXPECT_NE(mmap(&bytes[offset], kMebibyte, kAccess,
                           MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.get(), 0),
                      MAP_FAILED);
        }
    }
    ~RepeatedMemory() { munmap(bytes.data(), bytes.size()); }
    RepeatedMemory(const RepeatedMemory&) = delete;
    RepeatedMemory& operator=(const RepeatedMemory&) = delete;

    std::span<std::byte> bytes;
};

TEST(Huge, AGibibyteArrives) {
    const RepeatedMemory source{1024 * kMebibyte};
    const RepeatedMemory target{1024 * kMebibyte};
    fill_pattern(source.bytes.first(kMebibyte), 1);
    fill_pattern(source.bytes.last(kMebibyte), 2);
    Rig rig;
    rig.net().keep_trace(0);
    rig.options.device = {.mtu = kMaxMtu, .check_bytes = false};
    Node& a = rig.add();
    Node& b = rig.add();
    Done& received = rig.done();
    ASSERT_EQ(rig.connect(a, b)->am_large(
                  kTextId, {}, {source.bytes, *a->register_memory(source.bytes)}, nullptr),
              Status::kInProgress);
    ASSERT_EQ(wait_for_offer(rig, b).accept(target.bytes, received), Status::kInProgress);
    ASSERT_EQ(rig.wait(received), Status::kOk);
    EXPECT_TRUE(has_pattern(target.bytes.first(kMebibyte), 1));
    EXPECT_TRUE(has_pattern(target.bytes.last(kMebibyte), 2));
}

}  // namespace
}  // namespace uct_ud::test
