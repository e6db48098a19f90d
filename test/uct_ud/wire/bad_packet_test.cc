// Packets that no correct peer sends are counted, and harm at most their own connection.
#include "support/fixtures.h"
#include "uct_ud/wire/part.h"

namespace uct_ud::test {
namespace {

class BadPackets : public WireTest {
  protected:
    BadPackets() {
        watch();
        ab = &establish(a, b);
        request = sent(a, Type::kConnectRequest).at(0);
        data = sent(a, Type::kMessage).at(0);
        ack = sent(b, Type::kAck).back();
        first_psn_of_b = sent(b, Type::kConnectReply).at(0).control().value().hello.first_psn;
        watch();
    }

    /// A sequenced packet to `b`, `ahead` of the one that it expects.
    [[nodiscard]] Packet sequenced(Type type, std::size_t body_size,
                                   std::uint32_t ahead = 0) const {
        Packet packet{.from = a.index(), .to = b.index()};
        packet.bytes.resize(wire::kHeaderSize + body_size);
        wire::write_header(packet.bytes.data(),
                           {.type = type,
                            .handler = kTextId,
                            .connection = data.header().connection,
                            .psn = data.header().psn.plus(ab->received() + ahead),
                            .ack = first_psn_of_b});
        return packet;
    }

    static Packet changed(Packet packet, const std::function<void(wire::Control&)>& change) {
        wire::Control control = packet.control().value();
        change(control);
        packet.set_control(control);
        return packet;
    }

    void expect_counted(const Packet& packet, std::uint64_t IfaceStats::* counter) {
        Node& receiver = packet.to == a.index() ? a : b;
        const std::uint64_t before = receiver->stats().*counter;
        net().inject(packet);
        run_for(100 * kMicrosecond);
        EXPECT_EQ(receiver->stats().*counter, before + 1) << packet.describe();
    }

    void expect_no_harm() {
        ab->send(20);
        EXPECT_TRUE(deliver(*ab));
        EXPECT_EQ(b.texts, Texts{});
        EXPECT_EQ(b->stats().endpoints, 1U);
        EXPECT_TRUE(buffers_return(b));
    }

    Node& a = add();
    Node& b = add();
    Stream* ab = nullptr;
    Packet request;
    Packet data;
    Packet ack;
    Psn first_psn_of_b;
};

TEST_F(BadPackets, EveryTruncationOfAControlPacketIsMalformed) {
    for (Packet packet : {request, ack}) {
        while (!packet.bytes.empty()) {
            packet.bytes.pop_back();
            expect_counted(packet, &IfaceStats::dropped_malformed);
        }
    }
    EXPECT_TRUE(seen.empty());
    expect_no_harm();
}

TEST_F(BadPackets, UnknownTypesAreMalformed) {
    for (const unsigned type : {0U, 6U, 14U, 127U}) {
        expect_counted(sequenced(static_cast<Type>(type), 8), &IfaceStats::dropped_malformed);
    }
    expect_no_harm();
}

TEST_F(BadPackets, BodiesOfTheWrongShapeAreMalformed) {
    Packet overlong_record = sequenced(Type::kBundle, 16);
    wire::store(&overlong_record.bytes[wire::kHeaderSize], std::uint32_t{0xffff'fff8});
    Packet too_many_repeats = sequenced(Type::kBundle, 24);
    wire::store(&too_many_repeats.bytes[wire::kHeaderSize], wire::Record{kTextId, 8, 2}.header());
    Packet repeats_nothing = sequenced(Type::kBundle, 8);
    wire::store(&repeats_nothing.bytes[wire::kHeaderSize], wire::Record{kTextId, 0, 1}.header());
    Packet oversized_offer = sequenced(Type::kOffer, wire::kTransferSize);
    wire::write_transfer(&oversized_offer.bytes[wire::kHeaderSize], {1, wire::kMaxLargeSize + 1});
    for (const Packet& packet :
         {overlong_record, too_many_repeats, repeats_nothing, oversized_offer,
          sequenced(Type::kBundle, 0), sequenced(Type::kBundle, 12), sequenced(Type::kOffer, 15),
          sequenced(Type::kAnswer, 17), sequenced(Type::kSegment, 0),
          sequenced(Type::kBundle, 12, 1)}) {
        expect_counted(packet, &IfaceStats::dropped_malformed);
    }
    expect_no_harm();
}

TEST_F(BadPackets, DataForAnUnknownConnectionIsStaleAndUnanswered) {
    for (const unsigned bit : {0U, 19U, 20U, 47U}) {
        Packet packet = sequenced(Type::kMessage, 8);
        wire::Header header = packet.header();
        header.connection ^= std::uint64_t{1} << bit;
        wire::write_header(packet.bytes.data(), header);
        expect_counted(packet, &IfaceStats::dropped_stale);
    }
    EXPECT_TRUE(seen.empty());
    expect_no_harm();
}

TEST_F(BadPackets, ASequenceNumberBeyondTheWindowIsCounted) {
    for (const std::uint32_t ahead : {wire::kMaxSpan, 1U << 30U}) {
        expect_counted(sequenced(Type::kMessage, 8, ahead), &IfaceStats::dropped_out_of_window);
    }
    expect_no_harm();
}

TEST_F(BadPackets, AnAckOfWhatWasNeverSentFreesNothing) {
    net().block(a.host(), b.host());
    ab->send(2);
    expect_counted(
        changed(ack,
                [](wire::Control& control) { control.header.ack = control.header.ack.plus(3); }),
        &IfaceStats::dropped_out_of_window);
    net().inject(changed(ack, [](wire::Control& control) { control.report.set_sacked(1023); }));
    run_for(100 * kMicrosecond);
    EXPECT_EQ((*ab)->stats().unacknowledged, 2U);
    net().heal();
    expect_no_harm();
}

TEST_F(BadPackets, AMessageThatAcknowledgesWhatWasNeverSentIsDropped) {
    for (const bool in_a_stream : {false, true}) {
        if (in_a_stream) {
            ab->send(3);
            ASSERT_TRUE(deliver(*ab));
        }
        Packet packet = sequenced(Type::kMessage, 8);
        wire::Header header = packet.header();
        header.ack = header.ack.plus(1);
        wire::write_header(packet.bytes.data(), header);
        expect_counted(packet, &IfaceStats::dropped_out_of_window);
    }
    expect_no_harm();
}

TEST_F(BadPackets, ASelectiveAckThatThePeerDoesNotKeepFailsTheEndpoint) {
    net().block(a.host(), b.host());
    ab->send(2);
    net().inject(changed(ack, [](wire::Control& control) { control.report.set_sacked(1); }));
    run_for(100 * kMicrosecond);
    net().heal();
    EXPECT_EQ(wait_for_failure(a, 2 * config.peer_timeout.count()), Status::kProtocolError);
}

TEST_F(BadPackets, ARequestWithoutAConnectionIdIsMalformed) {
    expect_counted(
        changed(request, [](wire::Control& control) { control.hello.sender_connection = 0; }),
        &IfaceStats::dropped_malformed);
    expect_no_harm();
}

TEST_F(BadPackets, ARequestForAnotherDeviceIsForeignAndUnanswered) {
    expect_counted(changed(request,
                           [](wire::Control& control) {
                               control.hello.sender_connection ^= 1U;
                               control.hello.target_device ^= 1U;
                               control.hello.target_incarnation ^= 1U;
                           }),
                   &IfaceStats::dropped_foreign);
    EXPECT_TRUE(seen.empty());
    expect_no_harm();
}

TEST_F(BadPackets, AResetFromAStrangerEndsNothing) {
    net().inject(changed(request, [this](wire::Control& control) {
        control.header.type = Type::kReset;
        control.header.connection = data.header().connection ^ std::uint64_t{1} << 30U;
    }));
    run_for(100 * kMicrosecond);
    EXPECT_TRUE(seen.empty()) << "a reset was answered";
    expect_no_harm();
}

TEST_F(BadPackets, ASegmentThatNobodyAskedForFailsOnlyItsConnection) {
    Stream& other = establish(a, b);
    net().inject(sequenced(Type::kSegment, 100));
    EXPECT_EQ(wait_for_failure(b), Status::kProtocolError);
    EXPECT_EQ(wait_for_failure(a), Status::kProtocolError);
    other.send(10);
    EXPECT_TRUE(deliver(other));
}

TEST_F(BadPackets, AnAnswerToNoOfferFailsItsConnection) {
    net().inject(sequenced(Type::kAnswer, wire::kTransferSize));
    EXPECT_EQ(wait_for_failure(b), Status::kProtocolError);
}

TEST_F(BadPackets, ASegmentLongerThanWhatWasAcceptedWritesNothingBeyond) {
    watch(Fate::kDrop, a, Type::kSegment, 1000);
    ASSERT_EQ((*ab)->am_large(kTextId, {}, {buffer(100)}, nullptr), Status::kInProgress);
    ASSERT_TRUE(wait([&] { return !b.offers.empty(); }));
    const std::span<std::byte> target = buffer(200);
    fill_pattern(target.subspan(10), 1);
    Done& received = done();
    ASSERT_EQ(b.offers[0].offer->accept(target.first(10), received), Status::kInProgress);
    Packet segment = sequenced(Type::kSegment, wire::kSegmentSize + 11, 1);
    const auto offer = wire::read_transfer(&sent(a, Type::kOffer).at(0).bytes[wire::kHeaderSize]);
    wire::write_segment(&segment.bytes[wire::kHeaderSize], offer.id, 0);
    net().inject(segment);
    EXPECT_EQ(wait(received), Status::kProtocolError);
    EXPECT_TRUE(has_pattern(target.subspan(10), 1));
}

TEST_F(BadPackets, AnAnswerThatWantsMoreThanWasOfferedReadsNothingBeyond) {
    watch([](Packet& packet) {
        if (packet.is(Type::kAnswer))
            wire::store(&packet.bytes[wire::kHeaderSize + 8], std::uint64_t{101});
        return Fate::kDeliver;
    });
    Done& offered = done();
    b.on_offer = [&](Message&, Offer& offer) {
        EXPECT_EQ(offer.accept(buffer(100), done()), Status::kInProgress);
    };
    ASSERT_EQ((*ab)->am_large(kTextId, {}, {buffer(100)}, &offered), Status::kInProgress);
    EXPECT_EQ(wait(offered), Status::kProtocolError);
    EXPECT_TRUE(sent(a, Type::kSegment).empty());
}

struct ForgedPart {
    wire::Part place;
    std::size_t length = 200;
    HandlerId id = kTextId;
    wire::Type type = wire::Type::kPart;
};

struct PartSequence {
    const char* name;
    std::vector<ForgedPart> parts;  ///< Only the last is wrong.
};

void PrintTo(const PartSequence& sequence, std::ostream* out) { *out << sequence.name; }

class BadParts : public BadPackets, public testing::WithParamInterface<PartSequence> {
  protected:
    void expect_only_its_connection_fails() {
        Stream& other = establish(a, b);
        std::uint32_t ahead = 0;
        for (const ForgedPart& part : GetParam().parts) {
            EXPECT_TRUE(b.failures.empty());
            Packet packet = sequenced(part.type, wire::kPartSize + part.length, ahead++);
            wire::store(&packet.bytes[wire::kHandlerOffset], part.id);
            wire::write_part(&packet.bytes[wire::kHeaderSize], part.place);
            net().inject(packet);
            run_for(100 * kMicrosecond);
        }
        EXPECT_EQ(wait_for_failure(b, kMillisecond), Status::kProtocolError);
        other.send(3, 10'000);
        EXPECT_TRUE(deliver(other));
        EXPECT_TRUE(buffers_return(b));
    }
};

INSTANTIATE_TEST_SUITE_P(
    , BadParts,
    testing::Values(PartSequence{"Empty", {{{0, 0}, 0}}},
                    PartSequence{"OverTheLimit", {{{0, kMaxEager + 1}}}},
                    PartSequence{"LongerThanItsMessage", {{{0, 199}}}},
                    PartSequence{"TooShort", {{{0, 400}, 127}}},
                    PartSequence{"NoBeginning", {{{200, 400}}}},
                    PartSequence{"OffsetWraps", {{{0, 400}}, {{0U - 100, 100}}}},
                    PartSequence{"BeyondTheEnd", {{{0, 400}}, {{200, 400}, 201}}},
                    PartSequence{"Gap", {{{0, 600}}, {{400, 600}}}},
                    PartSequence{"Overlap", {{{0, 399}}, {{199, 399}}}},
                    PartSequence{"SecondBeginning", {{{0, 400}}, {{0, 400}}}},
                    PartSequence{"Grows", {{{0, 300}}, {{200, 400}}}},
                    PartSequence{"OtherHandler", {{{0, 400}}, {{200, 400}, 200, kStreamId}}},
                    PartSequence{"MessageInBetween",
                                 {{{0, 400}}, {.type = wire::Type::kMessage}, {{200, 400}}}}),
    testing::PrintToStringParamName());

TEST_P(BadParts, AreNeverJoined) {
    expect_only_its_connection_fails();
    EXPECT_EQ(std::ssize(b.texts),
              std::ranges::count(GetParam().parts, Type::kMessage, &ForgedPart::type));
}

TEST_P(BadParts, NeverReachAPartHandler) {
    std::size_t calls = 0;
    b->set_part_handler(
        kTextId, [](void* count, Message&) { ++*static_cast<std::size_t*>(count); }, &calls);
    expect_only_its_connection_fails();
    EXPECT_EQ(calls, GetParam().parts.size() - 1);
}

TEST_F(BadPackets, APartWithoutItsPlaceFailsItsConnection) {
    net().inject(sequenced(Type::kPart, wire::kPartSize - 1));
    EXPECT_EQ(wait_for_failure(b), Status::kProtocolError);
}

TEST_F(BadPackets, RandomBytesAreAllCounted) {
    sim::Random random{1};
    for (int i = 0; i < 2000; ++i) {
        Packet noise{.from = a.index(), .to = b.index()};
        noise.bytes.resize(random.below(300U));
        fill_pattern(noise.bytes, random.next());
        net().inject(noise, i * kMicrosecond);
    }
    run_for(3 * kMillisecond);
    const IfaceStats stats = b->stats();
    EXPECT_EQ(stats.dropped_malformed + stats.dropped_stale + stats.dropped_version +
                  stats.dropped_foreign,
              2000U);
    expect_no_harm();
}

TEST_F(BadPackets, AnotherVersionIsRefusedAtOnceAndByName) {
    watch([](Packet& packet) {
        // Each side takes the other for a later release.
        if (!packet.is_sequenced()) packet.bytes[1] = std::byte{wire::kVersion + 1};
        return Fate::kDeliver;
    });
    Node& c = add();
    connect(c, b);
    ASSERT_EQ(wait_for_failure(c, 100 * kMicrosecond), Status::kVersionMismatch);
    EXPECT_TRUE(contains(c.failures[0].message, "version")) << c.failures[0].message;
    EXPECT_EQ(b->stats().dropped_version, 1U);
    watch();
    expect_no_harm();
}

TEST_F(BadPackets, UnknownFeatureBitsAreIgnored) {
    watch([](Packet& packet) {
        if (packet.is(Type::kConnectRequest) || packet.is(Type::kConnectReply)) {
            packet = changed(packet, [](wire::Control& control) { control.hello.network = ~0U; });
        }
        return Fate::kDeliver;
    });
    EXPECT_EQ(establish(add(), b).received(), 1U);
}

}  // namespace
}  // namespace uct_ud::test
