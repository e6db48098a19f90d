// Paths that silently drop what is larger than they carry.
#include "support/fixtures.h"
#include "uct_ud/wire/fragment.h"

namespace uct_ud::test {
namespace {

class NarrowPath : public WireTest {
  protected:
    NarrowPath() { options.link = {.gigabits = 100, .delay = 2 * kMicrosecond}; }

    void set_path_mtu(std::size_t mtu) { net().faults().path_mtu = mtu; }

    /// The largest datagram, probes aside, that carries a few more full messages.
    std::size_t largest_used(Node& from, Stream& stream) {
        watch();
        stream.send(4, Stream::kFull);
        EXPECT_TRUE(deliver(stream));
        std::size_t largest = 0;
        for (const Packet& packet : seen) {
            if (packet.from == from.index() && !packet.is(Type::kMtuProbe)) {
                largest = std::max(largest, packet.bytes.size());
            }
        }
        return largest;
    }

    void expect_large_message_intact(Node& a, Stream& ab, Node& b) {
        const Memory source = memory(a, 200'000);
        fill_pattern(source.bytes, 7);
        const std::size_t offers = b.offers.size();
        Done& sent_all = done();
        ASSERT_EQ(ab->am_large(kTextId, {}, source, &sent_all), Status::kInProgress);
        ASSERT_TRUE(wait([&] { return b.offers.size() > offers; }));
        const std::span target = buffer(source.bytes.size());
        ASSERT_EQ(b.offers.back().offer->accept(target, done()), Status::kInProgress);
        ASSERT_EQ(wait(sent_all), Status::kOk);
        EXPECT_TRUE(has_pattern(target, 7));
    }
};

TEST_F(NarrowPath, AnyWidthIsFoundWithinAFewDozenRoundTrips) {
    for (const std::size_t mtu : {256U, 263U, 512U, 1024U, 1372U, 2048U, 4095U}) {
        set_path_mtu(mtu);
        Node& a = add();
        Stream& ab = establish(a, add());
        const std::size_t max_message = ab->max_message();
        ab.send(50, Stream::kFull);
        ASSERT_TRUE(deliver(ab, 2 * kMillisecond)) << mtu;
        EXPECT_GT(largest_used(a, ab) + wire::kFragmentUnit, mtu - 8);
        EXPECT_EQ(ab->max_message(), max_message);
    }
}

TEST_F(NarrowPath, WhatWasAcceptedArrivesWhenThePathShrinksInMidStreamTwice) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    ab.send(3000, Stream::kFull);
    ba.send(3000, 1500);
    for (const auto& [after, mtu] : {std::pair{500U, 2048U}, {1500U, 1024U}}) {
        ASSERT_TRUE(wait([&, count = after] { return ab.received() >= count; }));
        ASSERT_GT(ab.sent(), ab.received());
        set_path_mtu(mtu);
    }
    EXPECT_TRUE(deliver(ab) && deliver(ba));
    EXPECT_TRUE(buffers_return(a) && buffers_return(b));
}

TEST_F(NarrowPath, SegmentsAndBundlesAreCutToFitAndNeedNoFragments) {
    set_path_mtu(1024);
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    expect_large_message_intact(a, ab, b);
    watch();
    expect_large_message_intact(a, ab, b);
    {
        const Batch batch{a.iface()};
        ab.send(200, 100);
    }
    ASSERT_TRUE(deliver(ab));
    EXPECT_FALSE(sent(a, Type::kBundle).empty());
    EXPECT_TRUE(sent(a, Type::kFragment).empty());
    EXPECT_EQ(sent(a, Type::kSegment).front().bytes.size(), 1024U);
}

TEST_F(NarrowPath, AZeroCopyMessageOfSeveralPiecesIsKeptIntact) {
    set_path_mtu(512);
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    KeptMessage kept;
    b.on_message = [&](Message& message) { kept = message.keep(); };
    const Memory source = memory(a, 3000);
    fill_pattern(source.bytes, 3);
    const std::array pieces{RegisteredBytes{source.bytes.subspan(10, 1), source.region},
                            RegisteredBytes{source.bytes.subspan(11, 2000), source.region},
                            RegisteredBytes{source.bytes.subspan(2011), source.region}};
    Done& completion = done();
    ASSERT_EQ(ab->am_zcopy(kTextId, source.bytes.first(10), pieces, &completion),
              Status::kInProgress);
    ASSERT_EQ(wait(completion), Status::kOk);
    b.on_message = nullptr;
    ab.send(10, Stream::kFull);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(text_of(kept.data), text_of(source.bytes));
    kept.descriptor->release();
    EXPECT_TRUE(buffers_return(b));
}

TEST_F(NarrowPath, ResendsFillTheHolesOfPacketsThatWouldNeverCrossWhole) {
    set_path_mtu(256);
    Node& a = add();
    Stream& ab = establish(a, add());
    net().faults().loss = 0.2;  // 19 fragments all arrive once in 70 tries
    net().faults().reorder = net().faults().duplicate = 0.1;
    ab.send(200, Stream::kFull);
    ASSERT_TRUE(deliver(ab));
    EXPECT_LT(a->stats().resends, 5 * 200U);
}

TEST_F(NarrowPath, TheSmallestQueuesAndPoolsCarryFragments) {
    set_path_mtu(300);
    config.tx_buffers = 8;
    config.tx_queue_depth = 4;
    config.rx_spare_buffers = 2;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().faults().loss = 0.02;
    ab.send(100, Stream::kFull);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(buffers_return(a) && buffers_return(b));
}

TEST_F(NarrowPath, AnIdleEndpointRemembersIt) {
    set_path_mtu(1024);
    Node& a = add();
    Stream& ab = establish(a, add());
    largest_used(a, ab);
    run_for(kSecond);
    EXPECT_LE(largest_used(a, ab), 1024U);
    EXPECT_TRUE(sent(a, Type::kMtuProbe).empty());
}

TEST_F(NarrowPath, OneThatWidensIsUsedInFullAgain) {
    set_path_mtu(1024);
    Node& a = add();
    Stream& ab = establish(a, add());
    largest_used(a, ab);
    set_path_mtu(kMaxMtu);
    for (int step = 0; step < 5; ++step) {
        run_for(50 * kMillisecond);
        largest_used(a, ab);
    }
    EXPECT_EQ(largest_used(a, ab), a->capabilities().mtu);
}

TEST_F(NarrowPath, RandomLossAndOutagesAreNotTakenForOne) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    watch();
    net().faults().loss = 0.1;
    ab.send(3000, Stream::kFull);
    ASSERT_TRUE(wait([&] { return ab.received() > 1000; }));
    net().partition(a.host(), b.host());
    run_for(kSecond);
    net().heal();
    ASSERT_TRUE(deliver(ab));
    EXPECT_TRUE(sent(a, Type::kFragment).empty());
}

TEST_F(NarrowPath, MalformedFragmentsAndProbesAreCountedAndDropped) {
    set_path_mtu(1024);
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    largest_used(a, ab);
    const Packet fragment = sent(a, Type::kFragment).front();
    const auto changed = [&](std::size_t offset, std::uint16_t value) {
        Packet packet = fragment;
        wire::store(&packet.bytes[wire::kHeaderSize + offset], value);
        return packet;
    };
    const auto cut = [](Packet packet, std::size_t size) {
        packet.bytes.resize(size);
        return packet;
    };
    const std::vector bad{changed(0, 0),  // the type
                          changed(0, static_cast<std::uint16_t>(Type::kFragment)),
                          changed(4, 8),  // the offset
                          changed(4, 4064),
                          changed(6, 100),  // the total
                          changed(6, 5000),
                          changed(6, 60000),
                          cut(fragment, wire::kFragmentOverhead),
                          cut(fragment, 100),
                          cut(sent(a, Type::kMtuProbe).front(), 255)};
    for (const Packet& packet : bad) net().inject(packet);
    run_for(kMillisecond);
    EXPECT_EQ(b->stats().dropped_malformed, bad.size());
    EXPECT_LE(largest_used(a, ab), 1024U);
}

}  // namespace
}  // namespace uct_ud::test
