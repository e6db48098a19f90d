#include "uct_ud/datapath/bond/bond.h"

#include <atomic>
#include <boost/circular_buffer.hpp>
#include <cstring>
#include <utility>

#include "uct_ud/datapath/bond/rail.h"

namespace uct_ud {
namespace {

/// A lossless fabric pauses a port for far less.
constexpr Nanos kLongestStall = 300 * kMillisecond;
constexpr std::size_t kMostMerged = 1024;

class Bond final : public Datapath {
  public:
    Bond(const BondOptions& options, Clock* clock, const Log& log) noexcept
        : clock_{clock != nullptr ? *clock : system_clock_},
          log_{log},
          keys_{options.keys},
          pins_twice_{options.pins_twice},
          left_out_{options.left_out},
          cards_{.rails = options.rails} {}
    ~Bond() override { routes_.clear_and_dispose(std::default_delete<CardRoute>{}); }

    Error open(std::vector<BondMember<Datapath>> members);
    [[nodiscard]] const DatapathInfo& info() const noexcept override { return info_; }

    void post_one(const Piece& piece, std::uint32_t flags,
                  const Destination& destination) noexcept override {
        const Post one{&piece, 1, flags, destination};
        post({&one, 1});
    }
    void post(std::span<const Post> posts) noexcept override;
    std::uint32_t reap() noexcept override {
        collect();
        return std::exchange(finished_, 0);
    }
    void signal_tail() noexcept override {
        for (Member& member : members_) member.rail.signal();
    }

    ReceivedBatch poll() noexcept override;
    const std::byte* retain(const Received& packet) noexcept override {
        return owner_of(packet.data).retain(packet);
    }
    void release(const std::byte* retained) noexcept override {
        owner_of(retained).release(retained);
    }
    void set_aside(const Received& packet) noexcept override {
        owner_of(packet.data).set_aside(packet);
    }

    [[nodiscard]] const Cards* cards(Nanos max_age) noexcept override;
    [[nodiscard]] DeviceAddress current_address() const noexcept override;
    [[nodiscard]] std::optional<std::uint8_t> distance(
        CardId card, const DeviceAddress& peer) const noexcept override;
    Error check_reachable(const DeviceAddress& peer) const noexcept override;

    Result<Route*> create_route(const DeviceAddress& peer) noexcept override;
    Result<Route*> create_route_by(CardId card, const DeviceAddress& peer) noexcept override;
    [[nodiscard]] std::uint32_t count_paths(const Route* route) const noexcept override {
        const auto& ours = *static_cast<const CardRoute*>(route);
        return ours.member->device().count_paths(ours.inner);
    }
    Result<Route*> create_path(Route* first, std::uint32_t path) noexcept override;
    void destroy_route(Route* route) noexcept override {
        auto* const ours = static_cast<CardRoute*>(route);
        ours->member->rail.destroy_route(ours->inner);
        delete ours;
    }
    void refresh_route(Route* route) noexcept override {
        const auto& ours = *static_cast<CardRoute*>(route);
        ours.member->device().refresh_route(ours.inner);
    }

    Result<Registration*> register_memory(std::span<const std::byte> bytes) noexcept override {
        return keys_.add(bytes, pins_twice_);
    }
    Result<Registration*> register_buffers(std::span<const std::byte> bytes) noexcept override;
    void deregister_memory(Registration* registration) noexcept override {
        keys_.remove(registration);
    }

    [[nodiscard]] std::span<const int> event_fds() const noexcept override { return event_fds_; }
    Nanos arm(bool want_sends) noexcept override;
    Error maintain() noexcept override;
    [[nodiscard]] std::uint64_t error_count() const noexcept override;

  private:
    struct Member {
        [[nodiscard]] Datapath& device() const noexcept { return rail.device(); }

        Rail rail;
        std::size_t index = 0;  ///< In the KeyTable.
        std::uint8_t tier = 0;
        std::uint32_t mtu = 0;
        std::uint32_t version = 0;  ///< Of the device's own cards.
        bool has_received = false;
        boost::container::static_vector<Post, kMaxPostBatch> batch{};
    };
    struct CardRoute : Route, ListLink<> {
        Member* member = nullptr;
        Route* inner = nullptr;
        Route* first = nullptr;  ///< The device's first path to that host.
    };
    /// Posts in a row that one card has, or none.
    struct Run {
        Rail* rail = nullptr;
        std::uint32_t count = 0;
    };

    /// False if the card cannot send it.
    [[nodiscard]] bool translate(const Post& post, const Member& member,
                                 std::span<Piece, kMaxPieces> pieces, Post& out) const noexcept;
    void collect() noexcept;
    [[nodiscard]] Datapath& owner_of(const std::byte* data) const noexcept;
    [[nodiscard]] static std::size_t place_of(CardId card) noexcept {
        return (card - 1) % kMaxCards;
    }
    template <class Create>
    Result<Route*> add_route(Member& member, Route* first, Create create) noexcept;
    void list_cards() noexcept;
    void retire(Member& member, const Error& cause) noexcept;
    void watch_for_stalls() noexcept;

    SystemClock system_clock_;
    Clock& clock_;
    const std::uint64_t opened_at_ = clock_.read();
    const Log& log_;
    boost::container::static_vector<Member, kMaxCards> members_;
    Keys<Datapath> keys_;
    bool pins_twice_;
    Error left_out_;
    Error death_;
    DatapathInfo info_;
    Cards cards_;
    std::atomic<unsigned> dead_{
        0};  ///< A bit for each member, for current_address() on any thread.
    std::vector<int> event_fds_;
    List<CardRoute> routes_;
    boost::circular_buffer<Run> runs_;
    std::uint32_t finished_ = 0;
    std::array<std::array<Piece, kMaxPieces>, kMaxPostBatch> pieces_{};
    std::vector<Received> merged_;
};

Error Bond::open(std::vector<BondMember<Datapath>> members) {
    for (std::size_t index = 0; index < members.size(); ++index) {
        if (!members[index].device) continue;
        const DatapathInfo& card = members[index].device->info();
        if (members_.empty()) info_ = card, info_.rx_capacity = 0;
        Member& member = members_.emplace_back(Member{Rail{std::move(members[index].device)}, index,
                                                      members[index].tier, card.address.mtu});
        if (const Error error = member.rail.open()) return error;
        keys_.add_card(index, member.device());
        // Any card may come to carry everything.
        for (const auto limit :
             {&DatapathInfo::max_inline, &DatapathInfo::max_pieces, &DatapathInfo::tx_depth,
              &DatapathInfo::rx_depth, &DatapathInfo::tx_buffers, &DatapathInfo::rx_spares}) {
            info_.*limit = std::min(info_.*limit, card.*limit);
        }
        info_.rx_capacity += card.rx_capacity;
        info_.ordered_completions &= card.ordered_completions;
        const std::span fds = member.device().event_fds();
        std::ranges::copy_if(fds,
                             std::back_inserter(event_fds_),  // the ports of a device share one
                             [&](int fd) { return std::ranges::count(event_fds_, fd) == 0; });
    }
    const auto best = std::ranges::min_element(members_, {}, &Member::tier)->tier;
    const auto rails =
        static_cast<std::uint64_t>(std::ranges::count(members_, best, &Member::tier));
    info_.bits_per_second *= std::min<std::uint64_t>(rails, cards_.rails);
    info_.address = current_address();
    runs_.set_capacity(info_.tx_depth);
    merged_.reserve(kMostMerged);
    cards_.all.reserve(members_.size());
    list_cards();
    return {};
}

bool Bond::translate(const Post& post, const Member& member, std::span<Piece, kMaxPieces> pieces,
                     Post& out) const noexcept {
    out = {pieces.data(), post.piece_count, post.flags, post.destination};
    out.destination.route = static_cast<CardRoute*>(post.destination.route)->inner;
    std::uint32_t length = 0;
    bool needs_copy = false;
    for (std::uint32_t i = 0; i < post.piece_count; ++i) {
        pieces[i] = post.pieces[i];
        length += pieces[i].length;
        if ((post.flags & Post::kInline) != 0) continue;
        const Registration* const own = keys_.table()->find(pieces[i].key, member.index);
        if (own != nullptr) pieces[i].key = own->key;
        needs_copy |= own == nullptr;
    }
    if (!member.rail.is_open() || length > member.mtu) return false;
    if (!needs_copy) [[likely]]
        return true;
    for (const Piece& piece : pieces.subspan(1, post.piece_count - 1)) {
        std::memcpy(pieces[0].data() + pieces[0].length, piece.data(), piece.length);
        pieces[0].length += piece.length;
    }
    out.piece_count = 1;
    return true;
}

// A signal must cover the earlier posts of every card. A card that has none in this batch needs a
// packet of its own for that, so each long batch is signaled in advance.
void Bond::post(std::span<const Post> posts) noexcept {
    bool is_signaled = false;
    for (std::size_t i = 0; i < posts.size(); ++i) {
        const CardRoute& route = *static_cast<CardRoute*>(posts[i].destination.route);
        Member& member = *route.member;
        Rail* rail = &member.rail;
        if (Post& out = member.batch.emplace_back(); !translate(posts[i], member, pieces_[i], out))
            [[unlikely]] {
            std::exchange(rail, nullptr)->try_out(out, route.first);
            member.batch.pop_back();
        }
        if (runs_.empty() || runs_.back().rail != rail) runs_.push_back({rail});
        ++runs_.back().count;
        is_signaled |= (posts[i].flags & Post::kSignaled) != 0;
    }
    for (Member& member : members_) {
        if (!member.batch.empty()) {
            if (is_signaled || posts.size() > 1) member.batch.back().flags |= Post::kSignaled;
            member.rail.post({member.batch.data(), member.batch.size()});
            member.batch.clear();
        } else if (is_signaled) {
            member.rail.signal();
        }
    }
}

void Bond::collect() noexcept {
    for (Member& member : members_) member.rail.collect();
    for (; !runs_.empty(); runs_.pop_front()) {
        auto& [rail, count] = runs_.front();
        const std::uint32_t done = rail != nullptr ? rail->take_finished(count) : count;
        finished_ += done;
        count -= done;
        if (count > 0) return;
    }
}

ReceivedBatch Bond::poll() noexcept {
    ReceivedBatch all;
    for (Member& member : members_) {
        const ReceivedBatch batch = member.device().poll();
        all.drained &= batch.drained;
        if (batch.count == 0) continue;
        member.has_received = true;
        if (all.count > 0) {
            if (all.packets != merged_.data()) merged_.assign(all.packets, all.packets + all.count);
            merged_.insert(merged_.end(), batch.packets, batch.packets + batch.count);
        }
        all.packets = all.count > 0 ? merged_.data() : batch.packets;
        all.count += batch.count;
    }
    return all;
}

Datapath& Bond::owner_of(const std::byte* data) const noexcept {
    const auto owns = [data](const Member& member) { return member.device().owns(data); };
    return std::find_if(members_.begin(), members_.end() - 1, owns)->device();
}

void Bond::list_cards() noexcept {
    cards_.all.clear();
    ++cards_.version;
    for (std::size_t place = 0; place < members_.size(); ++place) {
        const Member& member = members_[place];
        if (member.rail.is_dead()) {
            dead_ |= 1U << place;
            continue;
        }
        cards_.all.push_back({.address = places_of(member.device().current_address()).front(),
                              .id = static_cast<CardId>(1 + place + kMaxCards * member.version),
                              .device = static_cast<std::uint8_t>(place),
                              .tier = member.tier});
    }
}

const Cards* Bond::cards(Nanos max_age) noexcept {
    for (Member& member : members_) {
        const Cards* const own = member.device().cards(max_age);
        if (own != nullptr && std::exchange(member.version, own->version) != own->version)
            list_cards();
    }
    return &cards_;
}

DeviceAddress Bond::current_address() const noexcept {
    const auto address_of = [this](const Member& member) {
        DeviceAddress address = places_of(member.device().current_address()).front();
        address.mtu = info_.address.mtu;
        return address;
    };
    if (members_.size() == 1) return address_of(members_.front());
    boost::container::static_vector<DeviceAddress, kMaxCards> living;
    for (std::size_t place = 0; place < members_.size(); ++place) {
        if ((dead_ >> place & 1U) == 0) living.push_back(address_of(members_[place]));
    }
    if (living.size() > 1) return pack_ports(living[0], living[1]);
    DeviceAddress last = living.empty() ? address_of(members_.front()) : living.front();
    last.flags |= DeviceAddress::kSeveralCards;
    return last;
}

// A GID does not tell the size of its subnet, so this takes the usual one.
std::optional<std::uint8_t> Bond::distance(CardId card, const DeviceAddress& peer) const noexcept {
    const auto own = std::ranges::find(cards_.all, card, &Card::id);
    if (own == cards_.all.end() || members_[place_of(card)].device().check_reachable(peer))
        return {};
    return Subnet{own->address.host, is_ipv4(peer.host) ? 120U : 64U}.contains(peer.host) ? 0 : 1;
}

Error Bond::check_reachable(const DeviceAddress& peer) const noexcept {
    const auto reaches = [&](const Member& member) {
        return !member.device().check_reachable(peer);
    };
    return std::ranges::any_of(members_, reaches) ? Error{}
                                                  : members_.front().device().check_reachable(peer);
}

template <class Create>
Result<Route*> Bond::add_route(Member& member, Route* first, Create create) noexcept {
    std::unique_ptr<CardRoute> route{new (std::nothrow) CardRoute};
    if (!route) return Error{Status::kNoMemory, "out of memory for a route"};
    const Result<Route*> inner = create();
    if (!inner) return inner.error();
    route->member = &member;
    route->inner = *inner;
    route->first = first != nullptr ? first : *inner;
    routes_.push_back(*route);
    return route.release();
}

Result<Route*> Bond::create_route(const DeviceAddress& peer) noexcept {
    for (const Card& card : cards_.all) {
        if (distance(card.id, peer)) return create_route_by(card.id, peer);
    }
    return create_route_by(1, peer);  // for its error
}

Result<Route*> Bond::create_route_by(CardId card, const DeviceAddress& peer) noexcept {
    if (card == kAnyCard) return create_route(peer);
    Member& member = members_[place_of(card)];
    return add_route(member, nullptr, [&] { return member.device().create_route(peer); });
}

Result<Route*> Bond::create_path(Route* first, std::uint32_t path) noexcept {
    const CardRoute& origin = *static_cast<CardRoute*>(first);
    return add_route(*origin.member, origin.inner,
                     [&] { return origin.member->device().create_path(origin.inner, path); });
}

Result<Registration*> Bond::register_buffers(std::span<const std::byte> bytes) noexcept {
    const Result<Registration*> buffers = keys_.add(bytes, true);
    for (Member& member : members_) {
        if (!buffers || keys_.table()->find((*buffers)->key, member.index) != nullptr) continue;
        left_out_ =
            Error{Status::kLimitReached, "%s cannot pin the send buffers: raise `ulimit -l`",
                  member.device().info().device.c_str()};
        member.rail.on_death();
        list_cards();
    }
    return buffers;
}

Nanos Bond::arm(bool want_sends) noexcept {
    collect();
    Nanos limit = kNever;
    for (Member& member : members_) {
        limit = std::min(limit, member.device().arm(want_sends || member.rail.has_trial()));
        if (member.rail.owes_completion()) limit = std::min(limit, kLongestStall / 4);
    }
    return want_sends && finished_ > 0 ? 0 : limit;
}

void Bond::retire(Member& member, const Error& cause) noexcept {
    if (member.rail.is_dead()) return;
    member.rail.on_death();
    list_cards();
    if (cards_.all.empty()) {
        death_ = cause;
    } else {
        log_.write(LogLevel::kWarning, "going on without a card: %s", cause.message());
    }
}

// If all cards stall, there is nothing to gain. Nor is a card worth losing for one that may reach
// nobody.
void Bond::watch_for_stalls() noexcept {
    const auto now = static_cast<Nanos>(clock_.read() - opened_at_);
    Member* stalled = nullptr;
    const Member* heir = nullptr;
    for (Member& member : members_) {
        const Nanos stall = member.rail.watch(now);
        if (!member.rail.is_open()) continue;
        if (stall >= kLongestStall) stalled = &member;
        if (stall < kLongestStall / 2 && (heir == nullptr || member.has_received)) heir = &member;
    }
    if (stalled == nullptr || heir == nullptr) return;
    if (!stalled->device().info().survives_reset && !heir->has_received) return;
    log_.write(LogLevel::kWarning, "%s has stopped sending, so the other cards take over",
               stalled->device().info().device.c_str());
    stalled->rail.put_on_trial();
}

Error Bond::maintain() noexcept {
    if (left_out_) [[unlikely]] {
        log_.write(LogLevel::kWarning, "going on without a card: %s",
                   std::exchange(left_out_, {}).message());
    }
    for (Member& member : members_) {
        if (const Error death = member.device().maintain()) retire(member, death);
        if (member.rail.judge_trial()) {
            log_.write(LogLevel::kInfo, "%s sends again", member.device().info().device.c_str());
        }
    }
    watch_for_stalls();
    return death_;
}

std::uint64_t Bond::error_count() const noexcept {
    std::uint64_t count = 0;
    for (const Member& member : members_) count += member.device().error_count();
    return count;
}

}  // namespace

Result<std::unique_ptr<Datapath>> open_bond(std::vector<BondMember<Datapath>> members,
                                            const BondOptions& options, Clock* clock,
                                            const Log& log) {
    auto bond = std::make_unique<Bond>(options, clock, log);
    if (const Error error = bond->open(std::move(members))) return error;
    return std::unique_ptr<Datapath>{std::move(bond)};
}

}  // namespace uct_ud
