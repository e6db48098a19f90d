// The ways to peers, and the PINGs that keep those with several links up to date.
#pragma once

#include <boost/intrusive/set.hpp>
#include <list>

#include "uct_ud/port/transmitter.h"
#include "uct_ud/port/way.h"
#include "uct_ud/stats.h"
#include "uct_ud/wire/ping.h"

namespace uct_ud {

/// What is known of a peer besides its Identity.
struct Approach {
    enum class Kind : std::uint8_t { kConnect, kDial, kAccept };

    Kind kind = Kind::kConnect;
    /// On UDP: where its listener has answered, or where its request has come from.
    std::optional<DeviceAddress> first{};
    std::uint32_t network = 0;  ///< As wire::Ping::network.
};

class RemoteTable {
  public:
    struct Services {
        Datapath& datapath;
        const wire::Identity& self;
        Transmitter& tx;
        RouteTable& routes;
        Stopwatch& time;
        const Log& log;
        IfaceStats& counters;
    };

    explicit RemoteTable(const Services& services) noexcept : at_{services} {}
    RemoteTable(const RemoteTable&) = delete;
    RemoteTable& operator=(const RemoteTable&) = delete;
    ~RemoteTable() {
        for (const Waiting& waiting : waiting_) at_.routes.release(*waiting.host);
    }

    /// As Datapath::check_reachable(), for any address of the peer.
    Error check_reachable(const DeviceAddress& peer, const Approach& approach = {}) noexcept;
    /// Requires that check. Empty if there is no memory.
    [[nodiscard]] Way acquire(const wire::Identity& peer, const Approach& approach) noexcept;
    void release(Way way) noexcept;

    /// A handshake has ended. The side that began it asks for the other's cards.
    void on_handshake(Way way, bool has_begun_it) noexcept;
    /// Has all links tested, for a connection that is more than a stranger's request.
    void test(Way way) noexcept {
        if (way.remote() == nullptr) return;
        if (std::exchange(way.remote()->is_stranger_, false)) reschedule(*way.remote());
        want_round_soon(*way.remote());
    }
    /// The same for any connection, if there is a choice.
    void compare(Way way) noexcept {
        if (has_choice(way)) want_round_soon(*way.remote());
    }
    /// Bulk looks for further rails, once a second.
    void on_bulk(Way way) noexcept {
        if (has_choice(way)) want_round(*way.remote(), kSecond, 0);
    }

    /// The first card, if that one is gone.
    [[nodiscard]] Card own_card(CardId id) noexcept;

    /// Requires that the clock has been read since the poll.
    void receive(std::span<const std::byte> packet,
                 const std::optional<DeviceAddress>& source) noexcept;
    /// Sends the PINGs that are due, and follows a change of our own cards.
    void update(Nanos now) noexcept;
    [[nodiscard]] Nanos due() const noexcept { return due_; }
    /// Whether some wait for room in the send queue.
    [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }

  private:
    struct Waiting {
        wire::Ping ping;
        Host* host;  ///< Has been acquired for it.
    };
    struct DueOf {
        using type = Nanos;  // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        type operator()(const Remote& remote) const noexcept { return remote.due_; }
    };

    [[nodiscard]] static bool has_choice(Way way) noexcept {
        return way.remote() != nullptr && way.remote()->all().size() > 1;
    }
    void want_round(Remote& remote, Nanos interval, Nanos earliest) noexcept {
        if (remote.rounds_.want(interval, earliest)) reschedule(remote);
    }
    /// The PINGs wait a moment, or in a short receive queue they could displace the caller's own
    /// question and its answer every time.
    void want_round_soon(Remote& remote) noexcept {
        want_round(remote, PingSchedule::kShortest, at_.time.last() + kMillisecond);
    }
    [[nodiscard]] bool needs_links(const DeviceAddress& peer,
                                   const Approach& approach) const noexcept;
    [[nodiscard]] bool start(Remote& remote, const DeviceAddress& peer, const Approach& approach);
    void add_dialed(Remote& remote, const DeviceAddress& dialed);
    void replan(Remote& remote) noexcept;
    void follow_own_cards(Nanos max_age) noexcept;
    void reschedule(Remote& remote) noexcept;
    void learn_cards(Remote& remote, const wire::Ping& ping) noexcept;
    void on_answer(Remote& remote, const wire::Ping& ping) noexcept;
    void answer(const wire::Ping& question, const Pair& pair, Remote* remote) noexcept;
    void judge(Remote& remote) noexcept;
    void select(Remote& remote) noexcept;
    void ask(Remote& remote, Nanos now) noexcept;
    [[nodiscard]] wire::Ping begin_ping(const RemoteKeyOf::type& to, const Pair& pair) noexcept;
    /// False if there is no room for it here.
    bool send(const wire::Ping& ping, Host& host) noexcept;
    void post(const Waiting& waiting) noexcept;

    Services at_;
    HashIndex<Remote, RemoteKeyOf> index_;
    boost::intrusive::multiset<Remote, boost::intrusive::key_of_value<DueOf>> agenda_;
    std::list<Waiting> waiting_;
    Nanos due_ = kNever;
    Nanos next_warning_ = 0;
    std::uint32_t cards_version_ = 0;
};

}  // namespace uct_ud
