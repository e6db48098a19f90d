// What is counted as lost, and when the log hears of it.
#include <set>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class ReportedLoss : public WireTest {
  protected:
    Node& add_logged() {
        Node& node = add();
        const Iface::LogHandler handler = [](void* arg, LogLevel /*level*/, const char* text) {
            static_cast<Texts*>(arg)->emplace_back(text);
        };
        node->set_log_handler(LogLevel::kWarning, handler, &warnings[&node]);
        return node;
    }
    void TearDown() override { net().kill_all(); }

    void lose_into(const Node& node, double share) {
        net().set_hook([this, index = node.index(), share](Packet& packet) {
            return packet.to == index && random.chance(share) ? Fate::kDrop : Fate::kDeliver;
        });
    }
    /// `count` messages on each stream, so many times, with a pause after each.
    void exchange(const std::vector<Stream*>& streams, int times, std::uint32_t count,
                  Nanos pause) {
        for (int time = 0; time < times; ++time) {
            for (Stream* each : streams) each->send(count);
            for (Stream* each : streams) ASSERT_TRUE(deliver(*each));
            run_for(pause);
        }
    }

    std::map<const Node*, Texts> warnings;
    sim::Random random{7};
};

TEST_F(ReportedLoss, IsThePacketsWhoseFirstCopyWasDroppedAndBothEndsKnowIt) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    std::uint64_t dropped = 0;
    std::set<std::uint32_t> seen_psns;
    net().set_hook([&](Packet& packet) {
        if (packet.to != b.index()) return Fate::kDeliver;
        const bool is_first =
            packet.is_sequenced() && seen_psns.insert(packet.header().psn.raw()).second;
        if (!random.chance(0.2)) return Fate::kDeliver;
        dropped += is_first ? 1 : 0;
        return Fate::kDrop;
    });
    exchange({&ab, &ba}, 300, 1, 0);
    exchange({&ab, &ba}, 3, 1000, kSecond);
    ASSERT_GT(dropped, 300U);
    EXPECT_EQ(ab->stats().packets_sent, seen_psns.size() + 1);
    EXPECT_EQ(ab->stats().lost_outgoing, dropped);
    EXPECT_EQ(ba->stats().lost_incoming, dropped);
    EXPECT_EQ(b->stats().lost_incoming, dropped);
    exchange({&ba}, 100, 1, 0);
    ASSERT_GT(ba->stats().resends, 0U) << "lost ACKs make it resend";
    EXPECT_EQ(ba->stats().lost_outgoing + ab->stats().lost_incoming, 0U);
}

TEST_F(ReportedLoss, LeavesOutPacketsThatWereOnlyLate) {
    Node& a = add_logged();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().faults().reorder = 0.1;
    net().faults().reorder_delay = 5 * kMillisecond;
    exchange({&ab}, 3000, 1, kMillisecond);
    ASSERT_GT(ab->stats().resends, 200U);
    EXPECT_LT(ab->stats().lost_outgoing, 5U) << "only those that were late at the same time";
    EXPECT_EQ(warnings[&a], Texts{});
}

TEST_F(ReportedLoss, GoesBeyondWhatAReportHolds) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    net().keep_trace(0);
    net().set_hook([](Packet& packet) {
        const wire::Header header = packet.header();
        const bool drops = packet.is_sequenced() && !header.resent && header.psn.raw() % 2 == 0;
        return drops ? Fate::kDrop : Fate::kDeliver;
    });
    ab.send(140'000);
    ASSERT_TRUE(deliver(ab, 100 * kSecond));
    EXPECT_EQ(ab->stats().lost_outgoing, 70'000U);
}

TEST_F(ReportedLoss, LeavesOutWhatAFullReceiverDrops) {
    config.rx_spare_buffers = 8;
    Node& a = add_logged();
    Node& b = add_logged();
    Stream& ab = establish(a, b);
    std::vector<KeptMessage> kept;
    b.on_message = [&](Message& message) { kept.push_back(message.keep()); };
    ab.send(2000, Stream::kFull);
    for (int round = 0; round < 2000 && !ab.is_delivered(); ++round) {
        run_for(20 * kMillisecond);
        for (KeptMessage& message : std::exchange(kept, {})) message.descriptor->release();
    }
    ASSERT_TRUE(ab.is_delivered());
    ASSERT_GT(b->stats().dropped_no_buffer, 200U);
    EXPECT_EQ(b->stats().lost_incoming, 0U);
    EXPECT_EQ(warnings[&a], Texts{});
}

TEST_F(ReportedLoss, LeavesThatOutAlsoIfTheResendsComeMuchLater) {
    config.rx_spare_buffers = 8;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<KeptMessage> kept;
    b.on_message = [&](Message& message) { kept.push_back(message.keep()); };
    ab.send(16, Stream::kFull);
    a.pause();
    run_for(kMillisecond);
    ASSERT_GT(b->stats().dropped_no_buffer, 0U);
    b.on_message = {};
    for (const KeptMessage& message : kept) message.descriptor->release();
    run_for(2 * kSecond);
    a.resume();
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(b->stats().lost_incoming, 0U);
    EXPECT_TRUE(wait([&] { return b->stats().active_endpoints == 0; }));
}

TEST_F(ReportedLoss, ThatLastsIsLoggedOnceAtEachEndWithThePeer) {
    Node& ill = add_logged();
    std::vector<Node*> others;
    std::vector<Stream*> streams;
    for (int i = 0; i < 3; ++i) {
        streams.push_back(&establish(*others.emplace_back(&add_logged()), ill));
        streams.push_back(&reverse(*streams.back()));
    }
    lose_into(ill, 0.25);
    exchange(streams, 300, 10, 50 * kMillisecond);
    ASSERT_EQ(warnings[&ill].size(), 1U);
    EXPECT_TRUE(contains(warnings[&ill][0], "% of those from peer ")) << warnings[&ill][0];
    for (const Node* other : others) {
        ASSERT_EQ(warnings[other].size(), 1U);
        EXPECT_TRUE(
            contains(warnings[other][0], "% of those to peer " + ill.host().name() + " pid 101"))
            << warnings[other][0];
    }

    lose_into(ill, 0);
    exchange(streams, 70, 10, 10 * kSecond);
    lose_into(ill, 0.25);
    exchange(streams, 100, 10, 50 * kMillisecond);
    EXPECT_EQ(warnings[&ill].size(), 2U) << "it has come back";
}

TEST_F(ReportedLoss, IsFoundInAJobThatMostlyComputesAndAmongPeersThatLoseLittle) {
    Node& a = add_logged();
    Node& ill = add();
    std::vector<Stream*> streams = establish_many(a, add(), 100);
    streams.push_back(&establish(a, ill));
    net().faults().loss = 0.001;
    lose_into(ill, 0.2);
    exchange(streams, 30, 20, 5 * kSecond);
    ASSERT_EQ(warnings[&a].size(), 1U);
    EXPECT_TRUE(contains(warnings[&a][0], "to peer " + ill.host().name() + " pid"))
        << warnings[&a][0];
}

TEST_F(ReportedLoss, OfAWaivedFarewellIsNoneButThatOfWhatCameBeforeIs) {
    for (const bool loses_data : {false, true}) {
        Node& a = add_logged();
        Node& b = add_logged();
        Stream& ab = establish(a, b);
        watch([](Packet& packet) { return packet.is_sequenced() ? Fate::kDrop : Fate::kDeliver; });
        if (loses_data) ab.send(1);
        ASSERT_EQ(ab->waive_rest(), Status::kOk);
        ab.send(1);
        ASSERT_FALSE(is_error(ab->close(CloseMode::kCancel)));
        ASSERT_EQ(wait_for_failure(b), Status::kClosedByPeer);
        EXPECT_EQ(warnings[&a].size(), loses_data ? 1U : 0U);
        EXPECT_EQ(warnings[&b].size(), loses_data ? 1U : 0U);
        watch();
    }
}

TEST_F(ReportedLoss, ThatIsLightOrBriefIsNotLogged) {
    Node& a = add_logged();
    Node& b = add_logged();
    Stream& ab = establish(a, b);
    lose_into(b, 0.01);
    exchange({&ab}, 300, 100, 50 * kMillisecond);
    lose_into(b, 0.5);
    exchange({&ab}, 5, 100, 50 * kMillisecond);
    lose_into(b, 0.01);
    exchange({&ab}, 100, 100, 50 * kMillisecond);
    ASSERT_GT(ab->stats().lost_outgoing, 400U);
    EXPECT_EQ(warnings[&a], Texts{});
    EXPECT_EQ(warnings[&b], Texts{});
}

}  // namespace
}  // namespace uct_ud::test
