// Handshakes whose packets are lost, repeated, late or meant for an earlier life.
#include "support/fixtures.h"
#include "uct_ud/wire/address_blob.h"

namespace uct_ud::test {
namespace {

using sim::Fate;

constexpr unsigned kScheduledPackets = 6;

/// Digit i of `schedule`, in base 4, is the fate of packet i.
void run_schedule(unsigned schedule, bool crossed) {
    Rig rig;
    rig.config.tx_buffers = rig.config.rx_spare_buffers = 64;
    rig.options.device = {.mtu = kMinMtu, .max_inline = 0, .read_delay = 1500};
    Node& a = rig.add();
    Node& b = rig.add();
    rig.net().set_hook([&schedule](sim::Packet&) {
        const auto fate = static_cast<Fate>(schedule % 4);
        schedule /= 4;
        return fate;
    });

    Stream& ab = rig.connect(a, b);
    ab.send(10);
    if (!crossed) {
        ASSERT_TRUE(rig.wait([&] { return !b.accepted.empty(); }));
    }
    Stream& ba = crossed ? rig.connect(b, a) : rig.stream(b, *b.accepted[0], a);
    ba.send(10);
    ASSERT_TRUE(rig.deliver(ab, kSecond) && rig.deliver(ba, kSecond));

    rig.net().release_held();
    rig.run_for(10 * kMillisecond);
    ab.send(1);
    ba.send(1);
    ASSERT_TRUE(rig.deliver(ab, kSecond) && rig.deliver(ba, kSecond));
    ASSERT_EQ(ab.peer(), &ba.endpoint());
    for (Node* node : {&a, &b}) {
        ASSERT_TRUE(node->failures.empty());
        ASSERT_EQ((*node)->stats().endpoints, 1U);
        ASSERT_TRUE(rig.buffers_return(*node));
    }
}

void run_every_schedule(bool crossed) {
    for (unsigned schedule = 0; schedule < 1U << 2 * kScheduledPackets; ++schedule) {
        run_schedule(schedule, crossed);
        ASSERT_FALSE(testing::Test::HasFailure()) << "schedule " << schedule;
    }
}

TEST(HandshakeSchedules, AnyFateOfTheFirstSixPacketsEndsConnected) { run_every_schedule(false); }
TEST(HandshakeSchedules, AnyFateOfTheFirstSixPacketsOfACrossedConnectEndsConnected) {
    run_every_schedule(true);
}

wire::ConnectionId id_of(const Endpoint& endpoint) {
    const Address address = endpoint.address();
    return wire::read_address(address.bytes())->connection;
}

class Handshake : public WireTest {
  protected:
    /// Far less than any handshake timer.
    static constexpr Nanos kFewRoundTrips = 100 * kMicrosecond;

    /// Has three copies of `packet` reach `node` together, and expects one ACK_REQ for them.
    void expect_one_ack_request_for(const Packet& packet, Node& node) {
        watch();
        for (int copy = 0; copy < 3; ++copy) net().inject(packet);
        run_for(kFewRoundTrips);
        EXPECT_EQ(sent(node, Type::kAckRequest).size(), 1U);
    }

    Node& a = add();
    Node& b = add();
};

TEST_F(Handshake, ARepeatedRequestGetsOneAckRequestWhileHalfOpen) {
    watch(Fate::kDrop, b, Type::kConnectReply);
    Stream& ab = connect(a, b);
    run_for(kFewRoundTrips);
    ASSERT_FALSE(ab->connected());
    expect_one_ack_request_for(sent(a, Type::kConnectRequest).at(0), b);
    EXPECT_TRUE(ab->connected());
    EXPECT_EQ(b->stats().endpoints, 1U);
}

TEST_F(Handshake, ARepeatedRequestGetsOneAckRequestOnceEstablished) {
    watch();
    establish(a, b);
    expect_one_ack_request_for(sent(a, Type::kConnectRequest).at(0), b);
    EXPECT_EQ(b->stats().endpoints, 1U);
    EXPECT_EQ(b.accepted.size(), 1U);
}

TEST_F(Handshake, ARepeatedReplyGetsOneAckRequestOnceEstablished) {
    watch();
    establish(a, b);
    expect_one_ack_request_for(sent(b, Type::kConnectReply).at(0), a);
}

TEST_F(Handshake, LostRepliesDoNotStallThePeer) {
    watch(Fate::kDrop, b, Type::kConnectReply, 1000);
    Stream& ab = connect(a, b);
    ab.send(100);
    EXPECT_TRUE(deliver(ab, 20 * kMillisecond));
    EXPECT_TRUE(buffers_return(a));
}

TEST_F(Handshake, LostRepliesDoNotStallACrossedConnectWhoseOtherSideIsEstablished) {
    watch([this](const Packet& packet) {
        const bool from_b = packet.from == b.index();
        const bool early = now() < kFewRoundTrips && !packet.is(Type::kConnectRequest);
        return from_b && (early || packet.is(Type::kConnectReply)) ? Fate::kDrop : Fate::kDeliver;
    });
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    ab.send(100);
    run_for(kFewRoundTrips);
    ASSERT_TRUE(ba->connected());
    ASSERT_FALSE(ab->connected());
    EXPECT_TRUE(deliver(ab, 20 * kMillisecond));
}

TEST_F(Handshake, ACrossedRequestAcknowledgesNothing) {
    net().block(a.host(), b.host());
    Stream& ab = connect(a, b);
    Stream& ba = connect(b, a);
    ab.send(3);
    Done& flushed = done();
    ASSERT_EQ(ab->flush(&flushed), Status::kInProgress);
    run_for(20 * kMillisecond);
    ASSERT_GT(a->stats().packets_received, 0U);
    EXPECT_FALSE(ab->connected());
    EXPECT_FALSE(flushed.fired);
    EXPECT_EQ(ab->stats().unacknowledged, 3U);

    net().heal();
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_EQ(ab.peer(), &ba.endpoint());
}

TEST_F(Handshake, AStaleRequestAcknowledgesNothingWhateverItsHeaderSays) {
    watch();
    Stream& ab = connect(a, b);
    connect(b, a);
    ASSERT_TRUE(deliver(ab));
    Packet request = sent(b, Type::kConnectRequest).at(0);

    net().block(a.host(), b.host());
    ab.send(3);
    wire::Control control = request.control().value();
    control.header.ack = sent(a, Type::kMessage).back().header().psn.next();
    request.set_control(control);
    net().inject(request);
    run_for(kMillisecond);
    EXPECT_EQ(ab->stats().unacknowledged, 3U);
    net().heal();
    EXPECT_TRUE(deliver(ab));
}

TEST_F(Handshake, ARequestOfAClosedConnectionMakesNoLastingEndpoint) {
    watch();
    ASSERT_EQ(establish(a, b)->close(), Status::kOk);
    run_for(10 * kMillisecond);
    net().inject(sent(a, Type::kConnectRequest).at(0));
    run_for(kFewRoundTrips);
    EXPECT_EQ(b->stats().endpoints, 0U);
    EXPECT_EQ(b.accepted.size(), 1U);
}

TEST_F(Handshake, AConnectThatMeetsAStaleRequestStartsAgain) {
    watch();
    ASSERT_EQ(establish(a, b)->close(), Status::kOk);
    run_for(10 * kMillisecond);
    net().inject(sent(a, Type::kConnectRequest).at(0));
    Stream& ba = connect(b, a);
    ba.send(5);
    EXPECT_TRUE(deliver(ba, 100 * kMillisecond));
    run_for(kSecond);
    EXPECT_EQ(a->stats().endpoints, 1U);
    EXPECT_EQ(b->stats().endpoints, 1U);
}

TEST_F(Handshake, RetriesBackOff) {
    b.pause();
    Stream& ab = connect(a, b);
    run_for(10 * kSecond);
    EXPECT_GT(a->stats().handshake_retries, 5U);
    EXPECT_LT(a->stats().handshake_retries, 100U);
    b.resume();
    EXPECT_EQ(flush(ab.endpoint(), kMillisecond), Status::kOk);
}

TEST_F(Handshake, AnAckOfAnEarlierConnectionIsCountedAndIgnored) {
    // With equal first PSNs, only the connection id tells the two apart.
    options.first_psn = 100;
    Node& c = add();
    Stream& earlier = establish(c, b);
    watch();
    earlier.send(2);
    ASSERT_TRUE(deliver(earlier));
    const Packet old_ack = sent(b, Type::kAck).back();
    ASSERT_EQ(earlier->close(), Status::kOk);
    run_for(10 * kMillisecond);
    Stream& cb = connect(c, b);
    ASSERT_TRUE(deliver(cb));

    const std::uint64_t stale = c->stats().dropped_stale;
    net().inject(old_ack);
    run_for(kFewRoundTrips);
    EXPECT_EQ(c->stats().dropped_stale, stale + 1);

    net().block(c.host(), b.host());
    cb.send(5);
    Done& flushed = done();
    ASSERT_EQ(cb->flush(&flushed), Status::kInProgress);
    net().inject(old_ack);
    run_for(kFewRoundTrips);
    EXPECT_EQ(c->stats().dropped_stale, stale + 2);
    EXPECT_EQ(cb->stats().unacknowledged, 5U);
    EXPECT_FALSE(flushed.fired);

    net().heal();
    EXPECT_EQ(wait(flushed), Status::kOk);
    EXPECT_EQ(cb.received(), 5U);
}

TEST_F(Handshake, ARestartedPeerThatGetsTheSameIdTakesNothingOfTheOldConnection) {
    Stream& old = establish(a, b);
    const wire::ConnectionId old_id = id_of(*old.peer());
    b.restart();
    Stream& ba = connect(b, a);
    const wire::ConnectionId new_id = id_of(ba.endpoint());
    // Ids are random, so the old connection's packets are readdressed instead.
    watch([=](Packet& packet) {
        wire::Header header = packet.header();
        if (header.connection == old_id) header.connection = new_id;
        if (header.connection == new_id) wire::write_header(packet.bytes.data(), header);
        return Fate::kDeliver;
    });
    ASSERT_TRUE(deliver(ba));
    old.send(3);
    EXPECT_TRUE(is_error(flush(old.endpoint(), 60 * kSecond)));
    EXPECT_EQ(old.received(), 1U);
    EXPECT_GE(b->stats().dropped_out_of_window + b->stats().dropped_duplicate, 3U);
    ba.send(5);
    EXPECT_TRUE(deliver(ba));
    EXPECT_EQ(a.failures.size(), 1U);
}

/// `b` comes back at the same device address while three of `a`'s messages are on their way.
class Restart : public WireTest {
  protected:
    Restart() {
        watch(Fate::kHold, a, Type::kMessage, 3);
        old.send(3);
        EXPECT_EQ(old->flush(&flushed), Status::kInProgress);
        b.restart();
    }

    void expect_one_failure_and_nothing_misdelivered() {
        net().release_held();
        EXPECT_EQ(wait(flushed, 10 * kMillisecond), Status::kPeerRestarted);
        run_for(100 * kMillisecond);
        EXPECT_EQ(a.failures.size(), 1U);
        EXPECT_TRUE(b.failures.empty());
        EXPECT_EQ(old.received(), 1U);
    }

    Node& add_with_fixed_psn() {
        options.first_psn = 7;
        return add();
    }

    Node& a = add_with_fixed_psn();
    Node& b = add_with_fixed_psn();
    Stream& old = establish(a, b);
    const Address old_address = b.address();
    Done& flushed = done();
};

TEST_F(Restart, TheNewPeerConnectsFirst) {
    EXPECT_FALSE(b.address() == old_address);
    Stream& ba = connect(b, a);
    ba.send(5);
    EXPECT_TRUE(deliver(ba, kMillisecond));
    EXPECT_NE(ba.peer(), &old.endpoint());
    expect_one_failure_and_nothing_misdelivered();
}

TEST_F(Restart, TheSurvivorSendsFirst) {
    expect_one_failure_and_nothing_misdelivered();
    Stream& ab = connect(a, b);
    ab.send(5);
    EXPECT_TRUE(deliver(ab, kMillisecond));
}

TEST_F(Restart, TheSurvivorReconnectsBeforeItKnows) {
    Stream& ab = connect(a, b);
    ab.send(1);
    EXPECT_TRUE(deliver(ab, kMillisecond));
    expect_one_failure_and_nothing_misdelivered();
}

TEST_F(Restart, TheOldAddressIsRefused) {
    EXPECT_EQ(flush(**a->connect(old_address), 10 * kMillisecond), Status::kPeerRestarted);
    EXPECT_EQ(b->stats().endpoints, 0U);
}

}  // namespace
}  // namespace uct_ud::test
