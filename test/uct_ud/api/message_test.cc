// Sending and receiving messages that fit a packet.
#include <cstring>

#include "support/fixtures.h"

namespace uct_ud::test {
namespace {

UCTUD_ON_EVERY_DATAPATH(Messages);

/// All that lie near the inline limit and the MTU.
std::vector<std::size_t> edge_sizes(const Endpoint& endpoint) {
    std::vector<std::size_t> sizes;
    for (std::size_t size = 0; size <= 130; ++size) sizes.push_back(size);
    for (std::size_t below = 0; below <= 17; ++below)
        sizes.push_back(endpoint.max_message() - below);
    return sizes;
}

/// Has `send` send a pattern of each edge size from `memory`, one at a time.
void expect_every_size(Rig& rig,
                       const std::function<Status(Endpoint&, const RegisteredBytes&)>& send) {
    Node& a = rig.add();
    Node& b = rig.add();
    Endpoint& endpoint = rig.establish(a, b).endpoint();
    const Memory memory = rig.memory(a, endpoint.max_message());
    Texts expected;
    for (const std::size_t size : edge_sizes(endpoint)) {
        const std::span<std::byte> bytes = memory.bytes.first(size);
        fill_pattern(bytes, size);
        expected.push_back(text_of(bytes));
        const Status status = send(endpoint, {bytes, memory.region});
        ASSERT_TRUE(status == Status::kOk || status == Status::kInProgress) << size << " bytes";
        if (status == Status::kOk) fill_pattern(bytes, 0);
        ASSERT_EQ(rig.flush(endpoint), Status::kOk);
    }
    ASSERT_TRUE(rig.wait([&] { return b.texts.size() == expected.size(); }));
    EXPECT_TRUE(b.texts == expected);
    EXPECT_TRUE(rig.buffers_return(a));
}

TEST_P(Messages, ShortCarriesEverySize) {
    expect_every_size(*this, [](Endpoint& endpoint, const RegisteredBytes& data) {
        return endpoint.am_short(kTextId, data.bytes);
    });
}

TEST_P(Messages, ShortIovCarriesEverySize) {
    expect_every_size(*this, [](Endpoint& endpoint, const RegisteredBytes& data) {
        const std::size_t cut = data.bytes.size() / 3;
        const std::array pieces{data.bytes.first(cut), data.bytes.first(0),
                                data.bytes.subspan(cut)};
        return endpoint.am_short_iov(kTextId, pieces);
    });
}

TEST_P(Messages, BcopyCarriesEverySize) {
    expect_every_size(*this, [](Endpoint& endpoint, const RegisteredBytes& data) {
        const std::size_t limit = endpoint.max_message();
        return endpoint.am_bcopy(kTextId, [&](std::span<std::byte> space) {
            EXPECT_EQ(space.size(), limit);
            std::copy(data.bytes.begin(), data.bytes.end(), space.begin());
            return data.bytes.size();
        });
    });
}

TEST_P(Messages, ZcopyCarriesEverySize) {
    expect_every_size(*this, [](Endpoint& endpoint, const RegisteredBytes& data) {
        const std::size_t cut = data.bytes.size() % 2 == 0 ? 0 : data.bytes.size() / 3;
        const RegisteredBytes rest{data.bytes.subspan(cut), data.region};
        const Status status =
            endpoint.am_zcopy(kTextId, data.bytes.first(cut), {&rest, 1}, nullptr);
        EXPECT_EQ(status, Status::kInProgress);
        return status;
    });
}

TEST_P(Messages, OneByteTooManyIsRefusedAndTheEndpointGoesOn) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const Memory big = memory(a, ab->max_message() + 1);
    const std::array<std::span<const std::byte>, 2> pieces{big.bytes.first(9),
                                                           big.bytes.subspan(9)};
    const RegisteredBytes rest{pieces[1], big.region};
    Done& untouched = done();

    EXPECT_EQ(ab->am_short(kTextId, big.bytes), Status::kTooLarge);
    EXPECT_EQ(ab->am_short_iov(kTextId, pieces), Status::kTooLarge);
    EXPECT_EQ(ab->am_zcopy(kTextId, pieces[0], {&rest, 1}, &untouched), Status::kTooLarge);
    EXPECT_EQ(ab->am_bcopy(kTextId, [](std::span<std::byte> space) { return space.size() + 1; }),
              Status::kTooLarge);

    ab.send(3);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(b.texts, Texts{});
    EXPECT_EQ(untouched.count, 1);
    EXPECT_TRUE(buffers_return(a));
}

TEST_P(Messages, ALongExchangeArrivesIntactBothWays) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    ab.send(3000, Stream::kFull);
    ba.send(5000);
    ASSERT_TRUE(deliver(ab));
    ASSERT_TRUE(deliver(ba));
    EXPECT_TRUE(buffers_return(a));
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(Messages, TinyPoolsAndQueuesStillCarryEverything) {
    config.tx_buffers = config.rx_spare_buffers = config.rx_queue_depth = 16;
    config.tx_queue_depth = 8;
    config.max_inline = 0;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Stream& ba = reverse(ab);
    ab.send(500, Stream::kFull);
    ba.send(500);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(deliver(ba));
}

TEST_P(Messages, AreAcceptedBeforeTheHandshakeEnds) {
    Node& a = add();
    Stream& ab = connect(a, add());
    EXPECT_FALSE(ab->connected());
    EXPECT_GT(ab.fill_window(), 0U);
    EXPECT_TRUE(deliver(ab));
    EXPECT_TRUE(ab->connected());
}

TEST_P(Messages, ALoneMessageLeavesWithoutAProgressCall) {
    Node& a = add();
    Stream& ab = establish(a, add());
    a.pause();
    ASSERT_EQ(ab.try_send(), Status::kOk);
    EXPECT_TRUE(wait([&] { return ab.is_delivered(); }));
}

TEST_P(Messages, AnInterfaceCanSendToItself) {
    Node& a = add();
    Stream& aa = connect(a, a);
    aa.send(100);
    ASSERT_TRUE(deliver(aa));
    Stream& back = reverse(aa);
    back.send(100);
    EXPECT_TRUE(deliver(back));
}

TEST_P(Messages, PackDoesNotRunForARefusedSend) {
    Node& a = add();
    Stream& ab = establish(a, add());
    ab.fill_window();
    const auto pack = [](std::span<std::byte>) -> std::size_t {
        ADD_FAILURE() << "packed";
        return 0;
    };
    EXPECT_EQ(ab->am_bcopy(kTextId, pack), Status::kNoResource);
    EXPECT_TRUE(deliver(ab));
}

void expect_calls_from_pack_to_be_refused(Rig& rig) {
    Node& a = rig.add();
    Node& b = rig.add();
    Stream& ab = rig.establish(a, b);
    Stream& other = rig.establish(a, b);
    const auto pack = [&](std::span<std::byte> space) -> std::size_t {
        EXPECT_EQ(ab.try_send(), Status::kInvalidState);
        EXPECT_EQ(other.try_send(), Status::kInvalidState);
        EXPECT_EQ(ab->flush(), Status::kInvalidState);
        EXPECT_EQ(ab->cancel(), Status::kInvalidState);
        EXPECT_EQ(ab->close(), Status::kInvalidState);
        EXPECT_EQ(a->connect(b.address()).status(), Status::kInvalidState);
        EXPECT_EQ(a->close(), Status::kInvalidState);
        EXPECT_EQ(a->progress(), 0U);
        space[0] = std::byte{'x'};
        return 1;
    };
    ASSERT_EQ(ab->am_bcopy(kTextId, pack), Status::kOk);
    ab.send(1);
    ASSERT_TRUE(rig.deliver(ab));
    EXPECT_EQ(b.texts, Texts{"x"});
}

TEST_P(Messages, CallsFromPackAreRefused) { expect_calls_from_pack_to_be_refused(*this); }

TEST_P(Messages, CallsFromPackAreRefusedInThreadSafeMode) {
    config.thread_mode = ThreadMode::kSafe;
    expect_calls_from_pack_to_be_refused(*this);
}

TEST_P(Messages, EachIdHasItsOwnHandler) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    Texts log;
    auto replaced = [&](Message&) { log.emplace_back("replaced"); };
    auto lowest = [&](Message& message) { log.push_back("0:" + text_of(message.data())); };
    const auto highest = [&](Message& message) { log.push_back("255:" + text_of(message.data())); };
    b->set_handler(0, replaced);
    b->set_handler(0, lowest);
    b->set_handler(255, highest);
    ASSERT_EQ(ab->am_short(255, bytes_of("x")), Status::kOk);
    ASSERT_EQ(ab->am_short(0, bytes_of("y")), Status::kOk);
    ASSERT_TRUE(wait([&] { return log.size() == 2; }));
    EXPECT_EQ(log, (Texts{"255:x", "0:y"}));
}

TEST_P(Messages, AMessageWithoutAHandlerFailsBothEndpoints) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    b->set_handler(kTextId, nullptr, nullptr);
    ASSERT_EQ(ab->am_short(kTextId, bytes_of("lost")), Status::kOk);
    ASSERT_EQ(ab.try_send(), Status::kOk);
    EXPECT_EQ(flush(ab.endpoint()), Status::kNoHandler);
    EXPECT_EQ(wait_for_failure(a), Status::kNoHandler);
    EXPECT_EQ(wait_for_failure(b), Status::kNoHandler);
    EXPECT_EQ(ab.received(), 1U);
}

TEST_P(Messages, AHandlerRepliesOnTheEndpointOfTheMessage) {
    Node& server = add();
    Node& one = add();
    Node& two = add();
    server.on_message = [](Message& message) {
        EXPECT_EQ(message.endpoint().am_short(kTextId, message.data()), Status::kOk);
    };
    ASSERT_EQ(connect(one, server)->am_short(kTextId, bytes_of("one")), Status::kOk);
    ASSERT_EQ(connect(two, server)->am_short(kTextId, bytes_of("two")), Status::kOk);
    ASSERT_TRUE(wait([&] { return !one.texts.empty() && !two.texts.empty(); }));
    EXPECT_EQ(one.texts, Texts{"one"});
    EXPECT_EQ(two.texts, Texts{"two"});
}

TEST_P(Messages, KeptMessagesOutliveLaterTrafficAndTheirEndpoint) {
    config.rx_queue_depth = 64;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<KeptMessage> kept;
    b.on_message = [&](Message& message) {
        if (kept.size() == 20) return;
        kept.push_back(message.keep());
        EXPECT_TRUE(read_payload(message.data()));
    };
    ab.send(500, 500);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(ab.peer()->stats().kept_buffers, 20U);
    ASSERT_FALSE(is_error(ab.peer()->close()));
    ASSERT_TRUE(wait([&] { return !a.failures.empty(); }));

    for (std::uint32_t i = 0; i < kept.size(); ++i) {
        const std::optional<Label> label = read_payload(kept[i].data);
        ASSERT_TRUE(label);
        EXPECT_EQ(label->counter, i + 1);
        kept[i].descriptor->release();
    }
    EXPECT_TRUE(buffers_return(b));
    EXPECT_TRUE(wait([&] { return b->stats().endpoints == 0; }));
}

TEST_P(Messages, EveryKeptMessageHasItsHeadroomToWrite) {
    constexpr std::size_t kHeadroom = 100;
    config.rx_headroom = kHeadroom;
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    std::vector<std::pair<KeptMessage, std::vector<std::byte>>> kept;
    b.on_message = [&](Message& message) {
        const bool in_place = message.keeps_in_place();
        const KeptMessage one = message.keep();
        // The simulated device moves what it retains, to show up those who use the old place.
        if (medium() != Medium::kSim) {
            EXPECT_EQ(one.data.data() == message.data().data(), in_place);
        }
        kept.emplace_back(one, std::vector(message.data().begin(), message.data().end()));
        std::memset(const_cast<std::byte*>(one.data.data()) - kHeadroom, 0xee, kHeadroom);
    };
    ab.send(300);  // more than stay in place
    ASSERT_TRUE(deliver(ab));
    {
        const Batch bundled{a.iface()};
        ab.send(10);
    }
    ASSERT_TRUE(deliver(ab));
    for (const auto& [message, copy] : kept) {
        EXPECT_TRUE(std::ranges::equal(message.data, copy));
        message.descriptor->release();
    }
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(Messages, EachKeepNeedsItsOwnRelease) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    KeptMessage last;
    b.on_message = [&](Message& message) {
        message.keep().descriptor->release();
        const KeptMessage first = message.keep();
        last = message.keep();
        first.descriptor->release();
    };
    ab.send(1);
    ASSERT_TRUE(deliver(ab));
    EXPECT_EQ(b->stats().rx_spare_buffers_in_use, 1U);
    EXPECT_TRUE(read_payload(last.data));
    last.descriptor->release();
    EXPECT_TRUE(buffers_return(b));
}

TEST_P(Messages, ZcopyJoinsUpToMaxIovPieces) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::size_t max_iov = a->capabilities().max_iov;
    std::vector<RegisteredBytes> pieces;
    std::string joined = "header";
    Texts expected;
    for (std::size_t count = 0; count <= max_iov + 1; ++count) {
        std::string header = "header";
        Done& sent = done();
        const Status status = ab->am_zcopy(kTextId, bytes_of(header), pieces, &sent);
        if (count > max_iov) {
            EXPECT_TRUE(is_error(status));
            break;
        }
        ASSERT_EQ(status, Status::kInProgress);
        header = "HEADER";
        ASSERT_EQ(wait(sent), Status::kOk);
        expected.push_back(joined);

        const Memory piece = memory(a, 40 + count);
        fill_pattern(piece.bytes, count);
        pieces.push_back(piece);
        joined += text_of(piece.bytes);
    }
    EXPECT_TRUE(b.texts == expected);
}

TEST_P(Messages, ZcopyRefusesBytesOutsideTheirRegion) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const std::span<std::byte> bytes = buffer(300);
    const auto region = a->register_memory(bytes.subspan(100, 100));
    ASSERT_TRUE(region);
    const Memory foreign = memory(b, 100);
    for (const RegisteredBytes& piece : {RegisteredBytes{bytes.subspan(99, 100), *region},
                                         RegisteredBytes{bytes.subspan(101, 100), *region},
                                         RegisteredBytes{bytes.subspan(100, 100), nullptr},
                                         RegisteredBytes{foreign.bytes, foreign.region}}) {
        EXPECT_EQ(ab->am_zcopy(kTextId, {}, {&piece, 1}, nullptr), Status::kInvalidArgument);
    }
    EXPECT_EQ(a->deregister_memory(*region), Status::kOk);
}

TEST_P(Messages, ARegionStaysRegisteredUntilItsSendsComplete) {
    Node& a = add();
    Node& b = add();
    Stream& ab = establish(a, b);
    const Memory source = memory(a, 200);
    Done& sent = done();
    sent.then = [&] { EXPECT_EQ(a->deregister_memory(source.region), Status::kOk); };
    b.pause();
    ASSERT_EQ(ab.try_send_from(source.bytes, source.region, &sent), Status::kInProgress);
    run_for(2 * kMillisecond);
    EXPECT_FALSE(sent.fired);
    EXPECT_EQ(a->deregister_memory(source.region), Status::kBusy);
    b.resume();
    EXPECT_EQ(wait(sent), Status::kOk);
}

TEST_P(Messages, OneCompletionCountsManyOperationsAndKeepsTheFirstError) {
    Node& a = add();
    Node& b = add();
    Stream& good = establish(a, b);
    Stream& bad = establish(a, b);
    const Memory source = memory(a, 600);
    Done& all = done(3);
    ASSERT_EQ(bad.try_send_from(source.bytes.first(200), source.region, &all), Status::kInProgress);
    ASSERT_EQ(bad->cancel(), Status::kInProgress);
    EXPECT_EQ(all.count, 3) << "completions belong in progress()";
    ASSERT_TRUE(wait([&] { return all.count == 2; }));
    ASSERT_EQ(good.try_send_from(source.bytes.last(200), source.region, &all), Status::kInProgress);
    ASSERT_EQ(good->flush(&all), Status::kInProgress);
    EXPECT_EQ(wait(all), Status::kCanceled);
}

TEST_P(Messages, ACompletionNeedsNoCallbackOrMayFreeItself) {
    Node& a = add();
    Stream& ab = establish(a, add());
    Done& polled = done();
    polled.callback = nullptr;
    auto* freed = new Completion{.callback = [](Completion& self) { delete &self; }};
    ab.send(1);
    EXPECT_EQ(ab->flush(freed), Status::kInProgress);
    ASSERT_EQ(ab->flush(&polled), Status::kInProgress);
    EXPECT_TRUE(wait([&] { return polled.count == 0; }));
}

}  // namespace
}  // namespace uct_ud::test
