#include "uct_ud/port/remote_table.h"

namespace uct_ud {
namespace {

constexpr Nanos kUsualAge = 200 * kMillisecond;  // of what is known of our own cards
constexpr Nanos kAgeBeforeRefusing = 10 * kMillisecond;
constexpr unsigned kRoundsPerUpdate = 64;
constexpr std::size_t kMostWaiting = 4096;

const Card* find_card(std::span<const Card> cards, const DeviceAddress& address) noexcept {
    const auto found = std::ranges::find_if(
        cards, [&](const Card& card) { return is_same_card(card.address, address); });
    return found != cards.end() ? &*found : nullptr;
}

template <class Vector>
std::span<const Card> span_of(const Vector& cards) noexcept {
    return {cards.data(), cards.size()};
}

}  // namespace

Error RemoteTable::check_reachable(const DeviceAddress& peer, const Approach& approach) noexcept {
    const auto check = [&] {
        const auto works = [this](const DeviceAddress& place) {
            return !at_.datapath.check_reachable(place);
        };
        if (peer.link == LinkKind::kUdp) {
            const Error error = at_.datapath.check_reachable(peer);
            const bool has_other =
                error && approach.first && !at_.datapath.is_this_host(*approach.first);
            return has_other && works(*approach.first) ? Error{} : error;
        }
        const Places places = places_of(peer);
        return std::ranges::any_of(places, works) ? Error{}
                                                  : at_.datapath.check_reachable(places.front());
    };
    if (!check()) return {};
    static_cast<void>(at_.datapath.cards(kAgeBeforeRefusing));
    return check();
}

bool RemoteTable::needs_links(const DeviceAddress& peer, const Approach& approach) const noexcept {
    if (peer.link != LinkKind::kUdp)
        return places_of(peer).front() != peer ||
               (at_.self.device.flags & DeviceAddress::kSeveralCards) != 0;
    return !at_.datapath.is_this_host(peer) ||
           (approach.first && !at_.datapath.is_this_host(*approach.first));
}

Way RemoteTable::acquire(const wire::Identity& peer, const Approach& approach) noexcept try {
    Remote* remote = index_.find({peer.incarnation, approach.network});
    if (remote == nullptr) {
        static_cast<void>(at_.datapath.cards(kUsualAge));
        if (!needs_links(peer.device, approach)) return Way{at_.routes.acquire(peer.device)};
        follow_own_cards(kNever);
        auto made = std::make_unique<Remote>(
            at_.routes, RemoteKeyOf::type{peer.incarnation, approach.network}, at_.time.read());
        if (!start(*made, peer.device, approach)) return {};
        remote = made.release();
        index_.insert(*remote);
        agenda_.insert(*remote);
    } else if (approach.kind == Approach::Kind::kDial && approach.first) {
        add_dialed(*remote, *approach.first);
        replan(*remote);
    }
    remote->is_stranger_ &= approach.kind == Approach::Kind::kAccept;
    ++remote->users_;
    reschedule(*remote);
    return Way{*remote};
} catch (const std::bad_alloc&) {
    return {};
}

void RemoteTable::add_dialed(Remote& remote, const DeviceAddress& dialed) {
    if (find_card(span_of(remote.cards_), dialed) != nullptr) return;
    if (!remote.has_dialed_) remote.cards_.emplace(remote.cards_.begin());
    remote.cards_.front() = {.address = dialed};
    remote.has_dialed_ = true;
}

// A request may come from any of its sender's ports, so the port that it tells is the better guess
// unless a NAT has plainly changed the address.
bool RemoteTable::start(Remote& remote, const DeviceAddress& peer, const Approach& approach) {
    const auto told = cards_of(peer);
    const Card* const known = approach.first ? find_card(span_of(told), *approach.first) : nullptr;
    if (approach.network == 0) {
        remote.cards_.assign(told.begin(), told.end());
    } else if (known != nullptr) {
        remote.cards_ = {*known};
    }
    const bool is_stranger =
        approach.first && known == nullptr && approach.kind == Approach::Kind::kAccept;
    if (approach.first && !is_stranger)
        add_dialed(remote, known != nullptr ? known->address : *approach.first);
    const Plan plan = plan_links(at_.datapath, span_of(remote.cards_));
    Pair guess = plan.empty() ? pair_with(at_.datapath, told.front(), nullptr) : plan.front();
    if (approach.first)
        guess = pair_with(at_.datapath, known != nullptr ? *known : Card{*approach.first}, nullptr);
    if (!remote.start(guess, is_stranger)) return false;
    if (!remote.cards_.empty())
        remote.replan(plan, at_.datapath.cards(kNever), span_of(remote.cards_));
    return true;
}

void RemoteTable::release(Way way) noexcept {
    Remote* const remote = way.remote();
    if (remote == nullptr) return at_.routes.release(way.host());
    if (--remote->users_ > 0) return;
    index_.erase(*remote);
    agenda_.erase_and_dispose(agenda_.iterator_to(*remote), std::default_delete<Remote>{});
    due_ = agenda_.empty() ? kNever : agenda_.begin()->due_;
}

void RemoteTable::reschedule(Remote& remote) noexcept {
    agenda_.erase(agenda_.iterator_to(remote));
    const Nanos round =
        remote.rounds_.due(at_.self.device.link == LinkKind::kUdp, remote.misses_a_link());
    remote.due_ = std::min(remote.verdict_at_, remote.is_stranger_ ? kNever : round);
    agenda_.insert(remote);
    due_ = agenda_.begin()->due_;
}

void RemoteTable::on_handshake(Way way, bool has_begun_it) noexcept {
    Remote* const remote = way.remote();
    if (remote == nullptr) return;
    remote->on_handshake();
    remote->is_stranger_ = false;
    const bool may_learn = at_.self.device.link != LinkKind::kUdp || has_choice(way) ||
                           places_of(at_.self.device).size() > 1;
    if (has_begun_it && may_learn && !remote->version_ && remote->key_.network == 0)
        remote->rounds_.want_news();
    reschedule(*remote);
}

void RemoteTable::replan(Remote& remote) noexcept {
    const std::span cards = span_of(remote.cards_);
    remote.replan(plan_links(at_.datapath, cards), at_.datapath.cards(kNever), cards);
    select(remote);
}

void RemoteTable::follow_own_cards(Nanos max_age) noexcept {
    const Cards* const cards = at_.datapath.cards(max_age);
    if (cards == nullptr || std::exchange(cards_version_, cards->version) == cards->version) return;
    for (auto before = std::exchange(agenda_, {}); !before.empty();) {
        Remote& remote = *before.begin();
        before.erase(before.begin());
        agenda_.insert(remote);
        replan(remote);
        remote.rounds_.want(PingSchedule::kShortest);
        reschedule(remote);
    }
}

Card RemoteTable::own_card(CardId id) noexcept {
    if (const Cards* const cards = at_.datapath.cards(kNever)) {
        const auto found = std::ranges::find(cards->all, id, &Card::id);
        if (found != cards->all.end()) return *found;
    }
    return {places_of(at_.self.device).front()};
}

void RemoteTable::select(Remote& remote) noexcept {
    const Cards* const cards = at_.datapath.cards(kNever);
    const std::optional<Links::Move> move =
        remote.select(cards != nullptr ? cards->rails : count_rails(0, 0));
    if (!move) return;
    const Nanos now = at_.time.last();
    ++at_.counters.link_moves;
    remote.has_moved_ = true;
    remote.rounds_.on_move(now);
    remote.rounds_.want(PingSchedule::kShortest);
    // One card's fault moves thousands of peers.
    const bool warns = move->is_for_fault && now >= next_warning_;
    if (warns) next_warning_ = now + kSecond;
    const LogLevel level = warns ? LogLevel::kWarning : LogLevel::kInfo;
    if (!at_.log.wants(level)) return;
    const auto own = describe(own_card(move->to.local).address);
    if (move->is_for_fault) {
        at_.log.write(level,
                      "peer %s: the link to %s fails, so its traffic goes from %s to %s: check "
                      "the cards and cables",
                      remote.process_.describe().data(), describe(move->from.remote.address).data(),
                      own.data(), describe(move->to.remote.address).data());
    } else {
        at_.log.write(level, "peer %s: traffic now goes from %s to %s",
                      remote.process_.describe().data(), own.data(),
                      describe(move->to.remote.address).data());
    }
}

void RemoteTable::judge(Remote& remote) noexcept {
    remote.verdict_at_ = kNever;
    if (remote.judge()) remote.rounds_.want(PingSchedule::kShortest);
    select(remote);
}

wire::Ping RemoteTable::begin_ping(const RemoteKeyOf::type& to, const Pair& pair) noexcept {
    wire::Ping ping{.stamp = control_stamp(at_.time.last()),
                    .sender = at_.self.incarnation,
                    .target = to.incarnation,
                    .network = to.network,
                    .to = pair.remote,
                    .from = own_card(pair.local)};
    if (const Cards* const cards = at_.datapath.cards(kNever)) {
        ping.version = cards->version;
        std::copy_n(cards->all.begin(), std::min(cards->all.size(), kMaxCards),
                    std::back_inserter(ping.cards));
    } else {
        ping.cards = {ping.from};
    }
    return ping;
}

// To drop one for a full send queue would count against its link.
bool RemoteTable::send(const wire::Ping& ping, Host& host) noexcept try {
    if (!at_.routes.resolve(host)) return true;  // as if it were lost
    if (!has_waiting() && at_.tx.can_post_control()) return post({ping, &host}), true;
    if (waiting_.size() == kMostWaiting) return false;
    waiting_.push_back({ping, &host});
    RouteTable::acquire_again(host);
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

void RemoteTable::post(const Waiting& waiting) noexcept {
    at_.tx.post_ping(waiting.ping, {waiting.host->route(), waiting.ping.to.address.port, kQkey});
}

void RemoteTable::ask(Remote& remote, Nanos now) noexcept {
    judge(remote);
    const bool asks_all = remote.rounds_.begin(now, remote.misses_a_link());
    const std::uint8_t moved = std::exchange(remote.has_moved_, false) ? wire::Ping::kMoved : 0;
    for (Link& link : remote.all()) {
        if (link.is_gone || (link.is_seen && !link.health.is_proven())) continue;
        if (!link.is_active && (!asks_all || !link.health.may_be_asked(now))) continue;
        wire::Ping ping = begin_ping(remote.key_, link);
        ping.flags = moved | (link.health.is_left() ? wire::Ping::kLeft : 0);
        ping.token = link.token;
        if (!send(ping, *link.host)) continue;
        link.health.on_asked(now);
        link.health.on_offered(at_.time.last());
    }
}

void RemoteTable::update(Nanos now) noexcept {
    for (; has_waiting() && at_.tx.can_post_control(); waiting_.pop_front()) {
        post(waiting_.front());
        at_.routes.release(*waiting_.front().host);
    }
    if (agenda_.empty()) return;
    follow_own_cards(now >= due_ ? kUsualAge : kNever);
    for (unsigned count = 0; now >= due_ && count < kRoundsPerUpdate; ++count) {
        Remote& remote = *agenda_.begin();
        remote.verdict_at_ <= now ? judge(remote) : ask(remote, now);
        reschedule(remote);
    }
}

void RemoteTable::learn_cards(Remote& remote, const wire::Ping& ping) noexcept try {
    if (!remote.lacks_cards_of(ping)) return;
    decltype(remote.cards_) cards{ping.cards.begin(), ping.cards.end()};
    // What has answered stays: a NAT hides it from the peer, and a list has room for few.
    for (const Link& link : remote.all()) {
        const DeviceAddress& address = link.remote.address;
        if (address.link == LinkKind::kUdp && link.is_active && !link.is_seen &&
            find_card(span_of(cards), address) == nullptr) {
            cards.push_back({address, kAnyCard, 0, cards.front().tier});
        }
    }
    remote.cards_ = std::move(cards);
    remote.has_dialed_ = false;
    if (remote.version_) remote.rounds_.want(PingSchedule::kShortest);
    remote.version_ = ping.version;
    replan(remote);
    if (remote.misses_a_link()) remote.rounds_.want(PingSchedule::kShortest);
} catch (const std::bad_alloc&) {
    return;  // the next PING has them too
}

void RemoteTable::on_answer(Remote& remote, const wire::Ping& ping) noexcept {
    const Nanos now = at_.time.last();
    const std::span links = remote.all();
    const auto link = std::ranges::find(links, ping.echoed_token, &Link::token);
    if (link == links.end() || link->host->route() == nullptr) return;
    const bool is_unasked_proof = !link->health.is_proven() && !link->health.is_asked();
    if (!link->health.on_answer(ping.echo, now)) return;
    remote.rounds_.on_answer(now);
    // The peer may have come by this link because ours has failed.
    if (is_unasked_proof && link->is_seen && !link->is_active)
        remote.rounds_.want(PingSchedule::kShortest);
    const auto is_awaited = [](const Link& each) {
        return each.health.is_asked() && !each.health.has_answered();
    };
    if (remote.is_believed(*link)) learn_cards(remote, ping);
    if (std::ranges::none_of(remote.all(), is_awaited)) return judge(remote);
    remote.verdict_at_ = std::min(remote.verdict_at_, now + PingSchedule::kShortest);
    const auto is_guess = [](const Link& each) {
        return each.is_active && !each.health.is_proven();
    };
    if (std::ranges::any_of(remote.all(), is_guess)) select(remote);
}

// Without a connection the answer still shows the asker which link to connect by.
void RemoteTable::answer(const wire::Ping& question, const Pair& pair, Remote* remote) noexcept {
    wire::Ping ping = begin_ping({question.sender, question.network}, pair);
    ping.echo = question.stamp;
    ping.echoed_token = question.token;
    Link* const link = remote != nullptr ? remote->see(pair) : nullptr;
    if (link == nullptr) {
        Host* const host = at_.routes.acquire(pair.remote.address, pair.local);
        if (host == nullptr) return;
        send(ping, *host);
        return at_.routes.release(*host);
    }
    // Only an answer is believed about cards. The third PING asks for no fourth.
    if ((!link->health.is_proven() || remote->lacks_cards_of(question)) &&
        question.echoed_token == 0) {
        ping.token = link->token;
        link->health.on_offered(at_.time.last());
    }
    send(ping, *link->host);
    const bool is_in_doubt = (question.flags & wire::Ping::kLeft) != 0 && link->is_active;
    if (is_in_doubt || (question.flags & wire::Ping::kMoved) != 0)
        remote->rounds_.want(PingSchedule::kShortest);
}

// A packet's own word moves nothing. Only the echo of a link's token does.
void RemoteTable::receive(std::span<const std::byte> packet,
                          const std::optional<DeviceAddress>& source) noexcept {
    const std::optional<wire::Ping> ping =
        wire::read_ping(packet, places_of(at_.self.device).front());
    if (!ping || ping->target != at_.self.incarnation) {
        ++(ping ? at_.counters.dropped_stale : at_.counters.dropped_malformed);
        return;
    }
    Remote* const remote = index_.find({ping->sender, ping->network});
    if (remote != nullptr && ping->echoed_token != 0) on_answer(*remote, *ping);
    Card sender = ping->from;
    if (source) sender.address = *source;
    if (ping->token != 0 && !check_reachable(sender.address)) {
        follow_own_cards(kUsualAge);
        answer(*ping, pair_with(at_.datapath, sender, &ping->to.address), remote);
    }
    if (remote != nullptr) reschedule(*remote);
}

}  // namespace uct_ud
