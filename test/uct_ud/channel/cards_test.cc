// Hosts with several cards: rails, leaving a card and returning to it, and addresses that change.
#include "support/fixtures.h"
#include "uct_ud/api/call.h"
#include "uct_ud/report/record.h"
#include "uct_ud/wire/address_blob.h"
#include "uct_ud/wire/ping.h"

namespace uct_ud::test {
namespace {

class SeveralCards : public WireTest {
  protected:
    static constexpr std::size_t kLarge = 4 << 20;
    static constexpr std::uint8_t kSpare = 2;

    SeveralCards() {
        options.link.gigabits = 10;
        options.more_cards = {{options.link}};
        options.device.check_bytes = false;
    }

    Stream& add_connected() {
        a = &add();
        b = &add();
        return establish(*a, *b);
    }
    static sim::Device& card(Node* node, std::size_t place) {
        return node->host().card(place).device();
    }
    /// Of all that goes to or from that card.
    void set_loss(Node* node, std::size_t place, double loss) {
        const std::size_t own = node->host().card(place).index();
        for (const sim::Host* other : (node == a ? b : a)->host().cards()) {
            net().ways(own, other->index()) = net().ways(other->index(), own) = {{.loss = loss}};
        }
    }

    /// Begins a large message from registered memory.
    Done& offer(Stream& on) {
        source = memory(*a, kLarge);
        target = buffer(kLarge);
        fill_pattern(source.bytes, 1);
        b->on_offer = [&](Message&, Offer& offered) {
            EXPECT_EQ(offered.accept(target, done()), Status::kInProgress);
        };
        Done& finished = done();
        finished.then = [this] {
            EXPECT_FALSE(a->host().any_device(
                [&](const sim::Device& each) { return each.holds(source.bytes); }));
        };
        EXPECT_EQ(on->am_large(kTextId, {}, source, &finished), Status::kInProgress);
        return finished;
    }
    /// Returns how long that takes.
    Nanos transfer(Stream& on) {
        const Nanos start = now();
        EXPECT_EQ(wait(offer(on)), Status::kOk);
        EXPECT_TRUE(has_pattern(target, 1));
        return now() - start;
    }
    /// The share of a's posts that each of its cards gets during `action`.
    std::vector<double> shares(const std::function<void()>& action) {
        const auto posts = [](const sim::Device& each) { return each.counters().posts; };
        std::vector<double> counts;
        for (sim::Host* each : a->host().cards())
            counts.push_back(-static_cast<double>(posts(each->device())));
        const std::uint64_t before = a->host().sum(posts);
        action();
        for (std::size_t i = 0; i < counts.size(); ++i) {
            counts[i] = (counts[i] + static_cast<double>(posts(card(a, i)))) /
                        static_cast<double>(a->host().sum(posts) - before);
        }
        return counts;
    }
    /// A message every millisecond.
    void chat(Stream& on, Nanos duration) {
        for (const Nanos end = now() + duration; now() < end; run_for(kMillisecond)) on.send(1);
    }
    void TearDown() override {
        for (const Node* node : {a, b}) EXPECT_TRUE(node->failures.empty());
    }

    Node* a = nullptr;
    Node* b = nullptr;
    Memory source;
    std::span<std::byte> target;
};

TEST_F(SeveralCards, OneTransferTakesTwoRails) {
    const Nanos on_two = transfer(add_connected());
    config.rails = 1;
    EXPECT_GT(static_cast<double>(transfer(add_connected())), 1.8 * static_cast<double>(on_two));
}

TEST_F(SeveralCards, AReportChargesResendsToTheLinkThatLostThem) {
    Stream& ab = add_connected();
    transfer(ab);
    set_loss(b, 1, 0.02);
    transfer(ab);
    const auto& connection = static_cast<const Connection&>(ab.endpoint());
    const Record record = record_of(connection, engine_of(a->iface()).port());
    ASSERT_EQ(record.links.size(), 2U);
    ASSERT_GT(record.stats.resends, 0U);
    for (const Record::Link& link : record.links) {
        const bool is_lossy = link.to.host == card(b, 1).info().address.host;
        EXPECT_EQ(link.resends, is_lossy ? record.stats.resends : 0);
    }
}

TEST_F(SeveralCards, OnlyTwoOfThreeAreRailsUnlessMoreAreAskedFor) {
    options.more_cards.push_back({options.link});
    for (const std::uint32_t rails : {0U, 3U}) {
        config.rails = rails;
        Stream& ab = add_connected();
        const std::vector<double> used = shares([&] { transfer(ab); });
        EXPECT_EQ(std::ranges::count_if(used, [](double share) { return share > 0.2; }),
                  rails == 0 ? 2 : 3);
    }
}

TEST_F(SeveralCards, RailsThatAreSeparateNetworksAreFound) {
    a = &add();
    b = &add();
    for (const std::size_t place : {0U, 1U}) {
        const std::size_t one = a->host().card(place).index();
        const std::size_t other = b->host().card(1 - place).index();
        net().ways(one, other) = net().ways(other, one) = {{.loss = 1}};
    }
    Stream& ab = establish(*a, *b);
    transfer(ab);
    run_for(kSecond);
    EXPECT_GT(shares([&] { transfer(ab); })[1], 0.4);
}

TEST_F(SeveralCards, AHostWithOneCardTalksToOneWithTwo) {
    b = &add();
    options.more_cards.clear();
    a = &add();
    Stream& ab = establish(*a, *b);
    transfer(ab);
    set_loss(b, 0, 1);
    ab.send(10);
    EXPECT_TRUE(deliver(ab, kSecond));
}

TEST_F(SeveralCards, PingsDoNotCrowdOutTheProbeThatCausedThem) {
    Stream& ab = add_connected();
    for (const std::size_t place : {0U, 1U}) set_loss(b, place, 1);
    ab.send(1);
    run_for(kSecond);
    watch();
    unsigned rounds = 0;
    for (const Nanos end = now() + 2 * kSecond; now() < end; seen.clear()) {
        run_for(kMillisecond / 2);
        const auto has = [this](Type type) {
            return std::ranges::any_of(seen, [type](const Packet& each) { return each.is(type); });
        };
        rounds += has(Type::kPing) ? 1U : 0U;
        EXPECT_FALSE(has(Type::kPing) && has(Type::kAckRequest));
    }
    EXPECT_GE(rounds, 4U);
}

TEST_F(SeveralCards, SmallMessagesKeepToOneLinkAndItsHandles) {
    Stream& ab = add_connected();
    EXPECT_EQ(shares([&] { chat(ab, kSecond); })[0], 1);
    EXPECT_EQ((*a)->stats().address_handles + (*b)->stats().address_handles, 2U);
}

TEST_F(SeveralCards, AnIdleConnectionSendsNothing) {
    config.keepalive = config.idle_timeout = 0s;
    transfer(add_connected());
    run_for(kSecond);
    watch();
    run_for(200 * kSecond);
    EXPECT_EQ(seen.size(), 0U);
}

TEST_F(SeveralCards, MemoryThatOnlyOneCardHasPinnedStillTakesBoth) {
    options.pins_twice = false;
    Stream& ab = add_connected();
    const std::size_t before = card(a, 1).registrations();
    EXPECT_GT(shares([&] { transfer(ab); })[1], 0.4);
    EXPECT_EQ(card(a, 1).registrations(), before);
}

TEST_F(SeveralCards, APeerThatIsStoppedCostsNoLink) {
    Stream& ab = add_connected();
    transfer(ab);
    b->pause();
    chat(ab, 2 * kSecond);
    b->resume();
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ((*a)->stats().link_moves + (*b)->stats().link_moves, 0U);
}

TEST_F(SeveralCards, WhenBothAddressesOfAHostChangeItsConnectionsFollow) {
    Stream& ab = add_connected();
    for (Node* mover : {a, b}) {
        for (sim::Host* each : mover->host().cards()) each->renumber();
        ab.send(10);
        EXPECT_TRUE(deliver(ab, kSecond));
        EXPECT_NE((*mover)->address(), mover->address());
        EXPECT_EQ((*mover)->address().iface_id(), mover->address().iface_id());
    }
}

TEST_F(SeveralCards, TheInterfaceFailsWithItsLastCard) {
    Stream& ab = add_connected();
    card(a, 0).fail();
    ab.send(1);
    ASSERT_TRUE(deliver(ab, kSecond));
    card(a, 1).fail();
    EXPECT_EQ(wait_for_failure(*a, kSecond), Status::kDeviceError);
    a->failures.clear();
}

TEST_F(SeveralCards, AReplayedOrForgedPingMovesNothing) {
    options.more_cards[0].tier = kSpare;
    watch();
    Stream& ab = add_connected();
    transfer(ab);
    std::vector<Packet> pings;
    std::ranges::copy_if(seen, std::back_inserter(pings),
                         [](const Packet& each) { return each.is(Type::kPing); });
    ASSERT_GT(pings.size(), 8U);
    Node& stranger = add();
    const DeviceAddress elsewhere = stranger.device().info().address;
    watch();
    for (int round = 0; round < 20; ++round) {
        for (Packet packet : pings) {
            net().inject(packet);
            // It has seen the secrets of the two, and claims a better card of its own.
            wire::Ping ping = *wire::read_ping(packet.bytes, elsewhere);
            ping.from = {elsewhere};
            ping.echo = ping.echo.plus(1000);
            ping.flags = wire::Ping::kLeft | wire::Ping::kMoved;
            wire::write_ping(packet.bytes.data(), ping);
            net().inject(packet);
        }
        chat(ab, 30 * kMillisecond);
    }
    EXPECT_TRUE(deliver(ab));
    EXPECT_EQ((*a)->stats().link_moves + (*b)->stats().link_moves, 0U);
    const auto is_to_stranger = [&](const Packet& each) { return each.to == stranger.index(); };
    EXPECT_LE(std::ranges::count_if(seen, is_to_stranger), 20 * std::ssize(pings));
    EXPECT_TRUE(std::ranges::none_of(
        seen, [&](const Packet& each) { return is_to_stranger(each) && !each.is(Type::kPing); }));
}

TEST_F(SeveralCards, OneWhoKnowsBothAddressesNeitherMovesALinkThatWorksNorSpoilsFailover) {
    Stream& ab = add_connected();
    Node& stranger = add();
    const Card there{stranger.device().info().address};
    wire::Ping ping{.sender = b->address().iface_id(),
                    .target = a->address().iface_id(),
                    .token = 1,
                    .version = 1000,
                    .to = {a->device().info().address},
                    .from = there,
                    .cards = {there}};
    const auto forge = [&] {
        Packet packet{.from = stranger.index(), .to = a->index()};
        packet.bytes.resize(wire::kPingSize);
        wire::write_ping(packet.bytes.data(), ping);
        net().inject(packet);
        run_for(kMillisecond);
    };
    const auto is_to_stranger = [&](const Packet& each) { return each.to == stranger.index(); };
    watch();
    forge();
    const auto answer = std::ranges::find_if(seen, is_to_stranger);
    ASSERT_NE(answer, seen.end());
    const wire::Ping answered = *wire::read_ping(answer->bytes, there.address);
    ping.token = 0, ping.echoed_token = answered.token, ping.echo = answered.stamp;
    forge();
    transfer(ab);
    chat(ab, kSecond);
    set_loss(b, 0, 1);
    ab.send(10);
    EXPECT_TRUE(deliver(ab, kSecond));
    EXPECT_TRUE(std::ranges::none_of(
        seen, [&](const Packet& each) { return is_to_stranger(each) && !each.is(Type::kPing); }));
}

TEST_F(SeveralCards, AHalfOpenConnectionSendsNoPingUnasked) {
    a = &add();
    b = &add();
    watch();
    Endpoint* const endpoint = *(*a)->connect(b->address());
    b->pause();
    run_for(kMillisecond);
    Packet request = sent(*a, Type::kConnectRequest).front();
    wire::Control control = *request.control();
    control.report.flags |= wire::Report::kUnanswered;
    request.set_control(control);
    EXPECT_FALSE(is_error(endpoint->cancel()));
    a->pause();
    b->resume();
    for (int i = 0; i < 3; ++i, run_for(kSecond)) net().inject(request);
    EXPECT_FALSE(sent(*b, Type::kConnectReply).empty());
    EXPECT_TRUE(sent(*b, Type::kPing).empty());
}

TEST_F(SeveralCards, AHalfOpenConnectionThatIsAdoptedLooksForALink) {
    a = &add();
    b = &add();
    b->pause();
    ASSERT_TRUE((*a)->connect(b->address()));
    run_for(kMillisecond);
    a->pause();
    set_loss(a, 0, 1);
    b->resume();
    run_for(kMillisecond);
    watch();
    ASSERT_TRUE((*b)->connect(a->address()));
    run_for(kSecond);
    EXPECT_FALSE(sent(*b, Type::kPing).empty());
    a->resume();
}

TEST_F(SeveralCards, APeerThatIsOnlySlowCostsAHandleForEachLink) {
    options.device.paths = 64;
    Stream& ab = add_connected();
    for (int i = 0; i < 100; ++i, run_for(10 * kMillisecond)) {
        b->pause();
        ab.send(1);
        run_for((i == 0 ? 45 : 3) * kMillisecond);
        b->resume();
        ASSERT_TRUE(deliver(ab));
    }
    EXPECT_LE((*a)->stats().address_handles, 4U);
}

TEST_F(SeveralCards, AFreshAddressNamesNoDeadCard) {
    options.more_cards.push_back({options.link, kSpare});
    add_connected();
    for (const std::size_t place : {0U, 1U}) card(b, place).fail();
    run_for(kSecond);
    Node& late = add();
    Stream& to_b = stream(late, **late->connect((*b)->address()), *b);
    to_b.send(1);
    EXPECT_TRUE(deliver(to_b, kSecond));
}

TEST_F(SeveralCards, AThousandPeersLeaveADeadCardWithinASecond) {
    b = &add();
    config.tx_buffers = config.rx_queue_depth = config.rx_spare_buffers = 32;
    std::vector<Stream*> streams;
    for (int i = 0; i < 1000; ++i) streams.push_back(&establish(*(a = &add()), *b));
    card(b, 0).fail();
    for (Stream* each : streams) each->send(1);
    const Nanos start = now();
    for (Stream* each : streams) ASSERT_TRUE(deliver(*each));
    EXPECT_LT(now() - start, kSecond);
}

enum class Illness : std::uint8_t { kSilent, kLossy, kStalled, kDead };
using IllCardCase = std::tuple<Illness, bool>;

/// The first card of the sender or of the receiver falls ill.
class IllCard : public SeveralCards, public testing::WithParamInterface<IllCardCase> {
  protected:
    static Illness illness() { return std::get<0>(GetParam()); }
    Node* patient() { return std::get<1>(GetParam()) ? a : b; }
    void set_ill(bool is_ill) {
        if (illness() == Illness::kSilent) set_loss(patient(), 0, is_ill ? 1 : 0);
        if (illness() == Illness::kLossy) set_loss(patient(), 0, is_ill ? 0.3 : 0);
        if (illness() == Illness::kStalled) card(patient(), 0).options().manual = is_ill;
        if (illness() == Illness::kDead && is_ill) card(patient(), 0).fail();
        patient()->host().wake();
    }
    std::uint64_t packets_by_first_card() {
        return card(patient(), 0).counters().posts + card(patient(), 0).counters().polled;
    }
};

std::string name_of_case(const testing::TestParamInfo<IllCardCase>& each) {
    constexpr std::array kNames{"Silent", "Lossy", "Stalled", "Dead"};
    return std::string{kNames[static_cast<std::size_t>(std::get<0>(each.param))]} +
           (std::get<1>(each.param) ? "AtSender" : "AtReceiver");
}

INSTANTIATE_TEST_SUITE_P(, IllCard,
                         testing::Combine(testing::Values(Illness::kSilent, Illness::kLossy,
                                                          Illness::kStalled, Illness::kDead),
                                          testing::Bool()),
                         name_of_case);

TEST_P(IllCard, InMidTransferLosesNothing) {
    options.device.check_bytes = true;
    options.device.read_delay = 5 * kMicrosecond;
    Stream& ab = add_connected();
    Done& finished = offer(ab);
    run_for(kMillisecond);
    ASSERT_FALSE(finished.fired);
    set_ill(true);
    EXPECT_EQ(wait(finished, kSecond), Status::kOk);
    EXPECT_TRUE(has_pattern(target, 1));
}

TEST_P(IllCard, IsLeftForASpareWithinASecondAndTakenBack) {
    options.more_cards[0].tier = kSpare;
    Stream& ab = add_connected();
    EXPECT_LT(shares([&] { transfer(ab); })[1], 0.01);
    std::vector<std::string> lines;
    (*a)->set_log_handler(
        LogLevel::kInfo,
        [](void* all, LogLevel, const char* line) {
            static_cast<std::vector<std::string>*>(all)->emplace_back(line);
        },
        &lines);
    set_ill(true);
    chat(ab, kSecond);
    ASSERT_TRUE(deliver(ab, 10 * kMillisecond));
    std::uint64_t before = packets_by_first_card();
    transfer(ab);
    EXPECT_LT(packets_by_first_card() - before, 20U);
    EXPECT_EQ((*a)->stats().link_moves, lines.size());
    ASSERT_FALSE(lines.empty());
    EXPECT_TRUE(contains(lines.front(), "fails")) << lines.front();
    (*a)->set_log_handler(LogLevel::kError, nullptr, nullptr);
    if (illness() == Illness::kDead) return;

    set_ill(false);
    chat(ab, 2 * kSecond);
    before = packets_by_first_card();
    transfer(ab);
    EXPECT_GT(packets_by_first_card() - before, kLarge / 4096);
}

TEST_P(IllCard, DoesNotKeepAConnectionFromBeingMadeOrClosed) {
    a = &add();
    b = &add();
    set_ill(true);
    Stream& ab = connect(*a, *b);
    ab.send(1);
    ASSERT_TRUE(deliver(ab, 2 * kSecond));
    b->on_error = [](Endpoint& endpoint) { static_cast<void>(endpoint.close()); };
    static_cast<void>(ab->close());
    EXPECT_TRUE(
        wait([&] { return (*a)->stats().endpoints + (*b)->stats().endpoints == 0; }, 4 * kSecond));
    b->failures.clear();
}

}  // namespace
}  // namespace uct_ud::test
