// Sends that share a doorbell or a datagram.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Batches);

TEST_P(Batches, SmallMessagesShareDatagrams) {
    Node& a = add();
    Stream& ab = establish(a, add());
    const std::uint64_t before = a->stats().packets_sent;
    {
        const Batch batch{a.iface()};
        for (int i = 0; i < 64; ++i) ASSERT_EQ(ab.try_send(), Status::kOk);
    }
    EXPECT_LE(a->stats().packets_sent - before, 4U);
    a.pause();
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Batches, EveryKindOfSendKeepsItsPlace) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const Memory source = memory(a, ab->max_message());
    fill_pattern(source.bytes, 1);
    Texts expected;
    b.on_offer = [&](Message& header, Offer& offer) {
        b.texts.push_back(text_of(header.data()));
        offer.decline();
    };
    const auto send = [&](std::size_t kind, std::span<const std::byte> bytes) {
        const RegisteredBytes piece{bytes, source.region};
        if (kind == 0) return ab->am_zcopy(kTextId, {}, {&piece, 1}, nullptr);
        if (kind == 1) return ab->am_short_iov(kTextId, {&bytes, 1});
        if (kind == 2 && bytes.size() < 100) return ab->am_large(kTextId, bytes, piece, nullptr);
        if (kind > 4) return ab->am_short(kTextId, bytes);
        return ab->am_bcopy(kTextId, [bytes](std::span<std::byte> space) {
            std::copy(bytes.begin(), bytes.end(), space.begin());
            return bytes.size();
        });
    };
    sim::Random random{1};
    const Batch batch{a.iface()};
    for (int i = 0; i < 600; ++i) {
        const std::size_t room = source.bytes.size();
        const std::size_t size = random.chance(0.1) ? room - random.below(20U) : random.below(90U);
        const auto bytes = source.bytes.subspan(random.below(room - size), size);
        const std::size_t kind = random.below(12U);
        Status status = send(kind, bytes);
        if (status == Status::kNoResource) {
            ASSERT_TRUE(wait([&] { return (status = send(kind, bytes)) != Status::kNoResource; }));
        }
        ASSERT_FALSE(is_error(status));
        expected.push_back(text_of(bytes));
    }
    ASSERT_TRUE(wait([&] { return b.texts.size() == expected.size(); }));
    EXPECT_TRUE(b.texts == expected);
}

TEST_P(Batches, RunsOfOneSizeArriveAsTheyWereSent) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Texts expected;
    sim::Random random{1};
    const Batch batch{a.iface()};
    for (int run = 0; run < 200; ++run) {
        const std::size_t size = random.below(20U);
        for (std::size_t left = 1 + random.below(run % 10 == 0 ? 600U : 4U); left > 0; --left) {
            expected.emplace_back(size, static_cast<char>(expected.size()));
            const auto bytes = std::as_bytes(std::span{expected.back()});
            if (ab->am_short(kTextId, bytes) != Status::kOk) {
                ASSERT_TRUE(wait([&] { return ab->am_short(kTextId, bytes) == Status::kOk; }));
            }
        }
    }
    ASSERT_TRUE(wait([&] { return b.texts.size() == expected.size(); }));
    EXPECT_TRUE(b.texts == expected);
}

TEST_P(Batches, AMissingHandlerIsNamedFromTheMiddleOfADatagram) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    {
        const Batch batch{a.iface()};
        for (const HandlerId id : {kTextId, kTextId, HandlerId{77}, HandlerId{77}, kTextId}) {
            ASSERT_EQ(ab->am_short(id, std::as_bytes(std::span{"seven.."})), Status::kOk);
        }
    }
    EXPECT_EQ(flush(ab.endpoint()), Status::kNoHandler);
    ASSERT_EQ(wait_for_failure(b), Status::kNoHandler);
    EXPECT_NE(b.failures.front().message.find("id 77,"), std::string::npos);
    EXPECT_EQ(b.texts.size(), 2U);
}

TEST_P(Batches, InterleavedEndpointsEachGetTheirOwn) {
    Node& a = add();
    Stream& ab = establish(a, add());
    Stream& ac = establish(a, add());
    {
        const Batch batch{a.iface()};
        for (int i = 0; i < 100; ++i) {
            ab.send(1);
            ac.send(2, 41);
        }
    }
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(deliver(ac));
}

TEST_P(Batches, TheOutermostEndPosts) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    a->begin_batch();
    a->begin_batch();
    ab.send(2);
    a->end_batch();
    ab.send(2);
    run_for(kMillisecond);
    EXPECT_EQ(ab.received(), 1U);
    a->end_batch();
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Batches, ProgressPostsWhatWaits) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    const Batch batch{a.iface()};
    ab.send(3);
    a->progress();
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Batches, ArmPostsWhatWaits) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    const Batch batch{a.iface()};
    ab.send(3);
    EXPECT_FALSE(is_error(a->arm()));
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Batches, AnEndWithoutABeginningDoesNoHarm) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    a->end_batch();
    ab.send(1);
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Batches, FlushAndCloseCoverWhatWaits) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a->begin_batch();
    ab.send(3);
    ASSERT_EQ(flush(ab.endpoint()), Status::kOk);
    EXPECT_EQ(ab.received(), 4U);
    ab.send(3);
    Done& closed = done();
    ASSERT_EQ(ab->close(CloseMode::kGraceful, &closed), Status::kInProgress);
    a->end_batch();
    EXPECT_EQ(wait(closed), Status::kOk);
    EXPECT_EQ(ab.received(), 7U);
}

TEST_P(Batches, CancelFreesWhatWaits) {
    Node& a = add();
    Stream& ab = establish(a, add());
    {
        const Batch batch{a.iface()};
        ab.send(3);
        ASSERT_FALSE(is_error(ab->close(CloseMode::kCancel)));
    }
    EXPECT_TRUE(buffers_return(a));
    EXPECT_TRUE(wait([&] { return a->stats().endpoints == 0; }));
}

TEST_P(Batches, MessagesOfOneDatagramAreKeptAndReleasedApart) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<KeptMessage> kept;
    b.on_message = [&](Message& message) { kept.push_back(message.keep()); };
    {
        const Batch batch{a.iface()};
        ab.send(20, 17);
    }
    ASSERT_TRUE(deliver(ab));
    b.on_message = {};
    for (std::uint32_t i = 0; i < kept.size(); ++i) {
        ab.send(100);
        ASSERT_TRUE(deliver(ab));
        const std::optional<Label> label = read_payload(kept[i].data);
        ASSERT_TRUE(label);
        EXPECT_EQ(label->counter, i + 1);
        kept[i].descriptor->release();
    }
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(Batches, ClosingInAHandlerStopsTheRestOfTheDatagram) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b.on_message = [](Message& message) { EXPECT_FALSE(is_error(message.endpoint().close())); };
    {
        const Batch batch{a.iface()};
        ab.send(10);
    }
    EXPECT_EQ(flush(ab.endpoint()), Status::kClosedByPeer);
    EXPECT_EQ(ab.received(), 2U);
}

using BatchesOnTheWire = WireTest;

TEST_F(BatchesOnTheWire, FullPacketsShareADoorbell) {
    Node& a = add();
    Stream& ab = establish(a, add());
    const sim::DeviceCounters before = a.device().counters();
    {
        const Batch batch{a.iface()};
        ab.send(4, Stream::kFull);
    }
    EXPECT_EQ(a.device().counters().posts - before.posts, 4U);
    EXPECT_EQ(a.device().counters().doorbells - before.doorbells, 1U);
    EXPECT_TRUE(deliver(ab));
}

TEST_F(BatchesOnTheWire, BundlesSurviveLossDuplicationAndReordering) {
    Node& a = add();
    Stream& ab = establish(a, add());
    net().faults() = {.loss = 0.1, .duplicate = 0.1, .reorder = 0.1};
    watch();
    const Batch batch{a.iface()};
    ab.send(20'000, 100);
    EXPECT_TRUE(deliver(ab));
    EXPECT_GT(sent(a, Type::kBundle).size(), 100U);
    EXPECT_GT(a->stats().resends, 0U);
}

}  // namespace
}  // namespace uct_ud::test
