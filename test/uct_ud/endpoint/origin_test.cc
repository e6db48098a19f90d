// How an endpoint learns, and tells, the host and the process of its peer.
#include "uct_ud/wire/origin.h"
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

using Origins = WireTest;

std::string name_of(Node& node) {
    return node.host().name() + " pid 101 (sim) at " + node.address().to_string();
}

TEST_F(Origins, BothEndsKnowThemFromTheHandshake) {
    Node& a = add();
    Node& b = add();
    std::string at_accept;
    b.on_accept = [&](Endpoint& endpoint) { at_accept = endpoint.peer_name(); };
    Stream& ab = establish(a, b);
    EXPECT_EQ(ab->peer_name(), name_of(b));
    EXPECT_EQ(at_accept, name_of(a));
    EXPECT_EQ(ab.peer()->peer_address(), a.address());

    watch();
    ab.send(1000);
    ASSERT_TRUE(deliver(ab));
    ASSERT_FALSE(sent(b, Type::kAck).empty());
    for (const Packet& ack : sent(b, Type::kAck)) EXPECT_EQ(ack.control()->origin, nullptr);
}

TEST_F(Origins, AnEndThatHasMissedThemAllAsksAgain) {
    Node& a = add();
    Node& b = add();
    Endpoint& near = **a->create_endpoint();
    Endpoint& far = **b->create_endpoint();
    bool hides = true;
    watch([&](Packet& packet) {
        const auto control = packet.control();
        const bool tells = packet.from == a.index() && control && control->origin != nullptr;
        return hides && tells ? Fate::kDrop : Fate::kDeliver;
    });
    ASSERT_FALSE(near.connect(far.address()));
    ASSERT_FALSE(far.connect(near.address()));
    Stream& ab = stream(a, near, b);
    ab.send(1);
    ASSERT_TRUE(wait([&] { return ab.received() == 1; }));
    EXPECT_EQ(far.peer_name(), "pid 101 at " + a.address().to_string());

    hides = false;
    ab.send(1);
    ASSERT_TRUE(deliver(ab));
    run_for(kMillisecond);
    EXPECT_EQ(far.peer_name(), name_of(a));
}

TEST_F(Origins, AnErrorNamesTheHostAndTheProcess) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::string name = name_of(b);
    b.kill();
    ab.send(1);
    ASSERT_EQ(wait_for_failure(a, 60 * kSecond), Status::kTimedOut);
    EXPECT_TRUE(contains(a.failures[0].message, "peer " + name)) << a.failures[0].message;
}

TEST_F(Origins, APeerThatNeverAnswersIsKnownByItsAddressAndPid) {
    Node& a = add();
    Node& b = add();
    b.kill();
    connect(a, b);
    ASSERT_EQ(wait_for_failure(a, 60 * kSecond), Status::kTimedOut);
    EXPECT_TRUE(contains(a.failures[0].message, "peer pid 101 at " + b.address().to_string()))
        << a.failures[0].message;
}

TEST_F(Origins, AnyBytesInANameStayText) {
    Node& a = add();
    Node& b = add();
    std::string bytes = "\7\1\1\1" + std::string(16, '\xff') + "%n\x1b[2J\n";
    bytes.resize(wire::kOriginSize, 'x');
    watch([&](Packet& packet) {
        if (packet.is(Type::kConnectReply))
            std::memcpy(&*(packet.bytes.end() - wire::kOriginSize), bytes.data(), bytes.size());
        return Fate::kDeliver;
    });
    Stream& ab = establish(a, b);
    ASSERT_FALSE(is_error(ab.peer()->close()));
    ASSERT_EQ(wait_for_failure(a), Status::kClosedByPeer);
    const std::string name =
        "%n?[2J?" + std::string(57, 'x') + " pid 16843015 (" + std::string(16, '?') + ")";
    EXPECT_TRUE(contains(a.failures[0].message, name)) << a.failures[0].message;
}

TEST_F(Origins, OneOfTheWrongSizeIsDropped) {
    Node& a = add();
    Node& b = add();
    bool cuts = true;
    watch([&](Packet& packet) {
        if (packet.is(Type::kConnectRequest) && std::exchange(cuts, false)) packet.bytes.pop_back();
        return Fate::kDeliver;
    });
    EXPECT_EQ(establish(a, b).peer()->peer_name(), name_of(a));
    EXPECT_EQ(b->stats().dropped_malformed, 1U);
}

TEST_F(Origins, ARequestWithoutOneGetsNoReplyThatIsLonger) {
    Node& a = add();
    Node& b = add();
    watch([](Packet& packet) {
        wire::Control request = packet.control().value();
        request.origin = nullptr;
        request.report.flags &= ~wire::Report::kHasOrigin & 0xff;
        packet.set_control(request);
        return Fate::kDeliver;
    });
    connect(a, b);
    run_for(kSecond);
    EXPECT_GT(b->stats().dropped_malformed, 0U);
    EXPECT_EQ(b->stats().packets_sent, 0U);
}

}  // namespace
}  // namespace uct_ud::test
