// Whatever any number of other peers do, a healthy one is served at once and at its usual speed.
#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

class Isolation : public WireTest {
  protected:
    /// Enough to use up all memory that the settings allow. ud_sim has 10,000.
    static constexpr int kStalled = 150;

    Isolation() {
        net().keep_trace(0);
        options.device.check_bytes = false;
    }

    Nanos time_to_deliver(Stream& stream, std::uint32_t count, std::size_t size) {
        const Nanos start = now();
        stream.send(count, size);
        EXPECT_TRUE(deliver(stream, kSecond)) << stream->dump();
        return now() - start;
    }
    /// Compares both directions with what they took before `stall`.
    void expect_no_harm_from(const std::function<void()>& stall) {
        const auto measure = [&] {
            run_for(200 * kMillisecond);  // so that every measurement starts with a new flow
            return std::array{time_to_deliver(out, 1, 24), time_to_deliver(in, 1, 24),
                              time_to_deliver(out, 500, 4000), time_to_deliver(in, 500, 4000)};
        };
        const auto alone = measure();
        stall();
        const auto crowded = measure();
        for (std::size_t i = 0; i < alone.size(); ++i) {
            EXPECT_LE(crowded[i], i < 2 ? 2 * alone[i] : alone[i] * 10 / 9) << i;
        }
    }
    /// Fills the windows of `kStalled` connections until they take no more. With `stop`, the peer
    /// stops once they are connected.
    void overload(Node& from, Node& to, bool stop = false) {
        std::vector<Stream*> streams;
        for (int i = 0; i < kStalled; ++i) streams.push_back(&connect(from, to));
        run_for(kMillisecond);
        if (stop) to.pause();
        for (int round = 0; round < 4; ++round, run_for(5 * kMillisecond)) {
            for (Stream* stream : streams) stream->fill_window(4000);
        }
    }
    static void keep_everything(Node& node, const Endpoint* but = nullptr) {
        node.on_message = [but](Message& message) {
            if (&message.endpoint() != but) static_cast<void>(message.keep());
        };
    }

    Node& add_on_a_real_link() {
        options.link.gigabits = 100;
        config.tx_overflow = 1 << 20;
        return add();
    }

    Node& hub = add_on_a_real_link();
    Node& healthy = add();
    Node& other = add();
    Stream& out = establish(hub, healthy);
    Stream& in = reverse(out);
};

TEST_F(Isolation, PeersThatStopInMidStreamCostOthersNothing) {
    expect_no_harm_from([&] { overload(hub, other, true); });
}

TEST_F(Isolation, PeersThatKeepOurMessagesCostOthersNothing) {
    keep_everything(other);
    expect_no_harm_from([&] { overload(hub, other); });
}

TEST_F(Isolation, PeersThatDiedBeforeWeConnectedCostOthersNothing) {
    other.kill();
    expect_no_harm_from([&] { overload(hub, other); });
}

TEST_F(Isolation, PeersWhoseMessagesWeKeepCostOthersNothing) {
    keep_everything(hub, &out.endpoint());
    expect_no_harm_from([&] { overload(other, hub); });
}

TEST_F(Isolation, ANewConnectionDoesNotWaitBehindRequestsToTheDead) {
    other.kill();
    for (int i = 0; i < 20'000; ++i) ASSERT_TRUE(hub->connect(other.address()));
    run_for(kMillisecond);
    EXPECT_LT(time_to_deliver(connect(hub, healthy), 1, 24), 5 * kMillisecond);
}

TEST_F(Isolation, PeersWhoseOffersWeLeaveUndecidedDoNotHoldBackAnothersOffer) {
    config.max_offers = 16;
    Node& server = add();
    for (int i = 0; i < 20; ++i) {
        Stream& stream = connect(other, server);
        while (stream->am_large(kTextId, {}, {}, nullptr) == Status::kInProgress) continue;
    }
    run_for(kSecond);
    server.offers.clear();
    ASSERT_EQ(connect(healthy, server)->am_large(kTextId, {}, {}, nullptr), Status::kInProgress);
    EXPECT_TRUE(wait([&] { return server.offers.size() == 1; }, kMillisecond));
}

TEST_F(Isolation, AnEndpointThatHoldsNothingCanSendWhileALargeMessageFillsTheSendQueue) {
    config.tx_queue_depth = 16;
    Node& sender = add();
    Stream& small = establish(sender, healthy);
    Done& placed = done();
    const auto bytes = buffer(16 << 20);
    other.on_offer = [&](Message&, Offer& offer) { std::ignore = offer.accept(bytes, placed); };
    ASSERT_EQ(connect(sender, other)->am_large(kTextId, {}, {buffer(bytes.size())}, nullptr),
              Status::kInProgress);
    for (int i = 0; i < 10; ++i) {
        run_for(50 * kMicrosecond);
        ASSERT_EQ(small.try_send(), Status::kOk);
        EXPECT_TRUE(wait([&] { return small.is_delivered(); }, 20 * kMicrosecond));
    }
    EXPECT_FALSE(placed.fired);
    EXPECT_EQ(wait(placed), Status::kOk);
}

class Shares : public WireTest {
  protected:
    /// A reply has just emptied a wide window, which leaves the largest budget of fast sends.
    Stream& stall_after_a_reply(std::uint32_t buffers) {
        Node& peer = add();
        config.tx_buffers = buffers;
        config.tx_overflow = 0;
        sender = &add();
        Stream& made = establish(*sender, peer);
        made.send(20'000);
        EXPECT_TRUE(deliver(made));
        peer.on_message = [](Message& request) {
            EXPECT_EQ(request.endpoint().am_short(kTextId, {}), Status::kOk);
        };
        for (std::size_t replies = 0; replies < 3; ++replies) {
            EXPECT_EQ(made.try_send(), Status::kOk);
            EXPECT_TRUE(wait([&] { return sender->texts.size() > replies; }));
        }
        peer.pause();
        return made;
    }

    Node* sender = nullptr;
};

TEST_F(Shares, FastSendsPinHalfOfTheBuffersThatAPeerMayHold) {
    stall_after_a_reply(64).fill_window();
    EXPECT_LE(sender->iface().stats().tx_buffers_in_use, 48U / 2 + 2);
}

TEST_F(Shares, TheSameHoldsAfterABatch) {
    Stream& stalled = stall_after_a_reply(64);
    {
        const Batch empty{sender->iface()};
    }
    stalled.fill_window();
    EXPECT_LE(sender->iface().stats().tx_buffers_in_use, 48U / 2 + 2);
}

TEST_F(Shares, ZeroCopySendsOfSeveralPiecesStayWithinTheFloorOfTheHeap) {
    Stream& stalled = stall_after_a_reply(256);
    const RegisteredBytes piece = memory(*sender, 8);
    const auto header = buffer(stalled->max_message() - 16);
    while (stalled->am_zcopy(kTextId, header, std::array{piece, piece}, nullptr) ==
           Status::kInProgress) {
    }
    EXPECT_LE(sender->iface().stats().tx_overflow_bytes, 20 * stalled->max_message());
}

}  // namespace
}  // namespace uct_ud::test
