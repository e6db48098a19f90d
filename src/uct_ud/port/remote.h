// An interface of a peer that may be reached by several links: its cards, and when to ask it.
#pragma once

#include <boost/intrusive/set_hook.hpp>

#include "uct_ud/port/links.h"
#include "uct_ud/port/peer_process.h"
#include "uct_ud/protocol/ping_schedule.h"
#include "uct_ud/wire/ping.h"

namespace uct_ud {

class Remote;

struct RemoteKeyOf {
    struct type {  // NOLINT(readability-identifier-naming): Boost.Intrusive's name
        std::uint64_t incarnation;
        std::uint32_t network;  ///< As wire::Ping::network.
        bool operator==(const type&) const = default;
        [[nodiscard]] std::size_t hash() const noexcept { return mix(incarnation + network); }
    };
    type operator()(const Remote& remote) const noexcept;
};

class Remote : public Links,
               public HashLink<RemoteKeyOf>,
               public boost::intrusive::set_base_hook<> {
  public:
    Remote(RouteTable& routes, const RemoteKeyOf::type& key, Nanos now) noexcept
        : Links{routes}, key_{key}, rounds_{now} {}

    [[nodiscard]] const RemoteKeyOf::type& key() const noexcept { return key_; }
    /// When a PING of ours was last answered.
    [[nodiscard]] Nanos answered_at() const noexcept { return rounds_.answered_at(); }
    /// Whether a refusal from there would be the peer's: a listener's address may be another
    /// host's.
    [[nodiscard]] bool is_surely_at(const DeviceAddress& address) const noexcept {
        return std::ranges::any_of(all(), [&](const Link& link) {
            const bool is_dialed =
                has_dialed_ && is_same_card(address, cards_.front().address) && key_.network == 0;
            return link.is_active && link.joins(link.local, address) &&
                   (link.health.is_proven() || !is_dialed);
        });
    }
    /// Its host reports few packets, so what one connection learns must serve the others.
    void on_refused(Nanos sent_at) noexcept { refused_at_ = std::max(refused_at_, sent_at); }
    [[nodiscard]] Nanos refused_at() const noexcept { return refused_at_; }
    /// For the log.
    void name(const PeerProcess& process) noexcept { process_ = process; }
    [[nodiscard]] bool is_named() const noexcept { return process_.is_named(); }

  private:
    friend class RemoteTable;

    [[nodiscard]] bool lacks_cards_of(const wire::Ping& ping) const noexcept {
        return key_.network == 0 && !ping.cards.empty() &&
               (!version_ || static_cast<std::int32_t>(ping.version - *version_) > 0);
    }

    RemoteKeyOf::type key_;
    PeerProcess process_;
    boost::container::small_vector<Card, 1> cards_;
    bool has_dialed_ = false;  ///< The first of `cards_` is one that the peer has not told of.
    bool is_stranger_ = true;  ///< It has only sent requests, which cost no round of PINGs.
    bool has_moved_ = false;   ///< Since the last round.
    std::optional<std::uint32_t> version_;  ///< Of `cards_`, once a PING has brought them.
    std::uint32_t users_ = 0;
    PingSchedule rounds_;
    Nanos refused_at_ = -kSecond;
    Nanos verdict_at_ = kNever;
    Nanos due_ = kNever;
};

inline RemoteKeyOf::type RemoteKeyOf::operator()(const Remote& remote) const noexcept {
    return remote.key();
}

}  // namespace uct_ud
