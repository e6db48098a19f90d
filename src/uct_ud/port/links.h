// The links to one interface of a peer, and which of them its connections use.
#pragma once

#include <boost/container/small_vector.hpp>

#include "uct_ud/port/link_plan.h"
#include "uct_ud/port/route_table.h"
#include "uct_ud/protocol/link_health.h"

namespace uct_ud {

struct Link : Pair {
    Host* host = nullptr;
    std::uint64_t token = 0;
    LinkHealth health{};
    /// Not planned: a packet came by it. Until it is proven, it only gets answers.
    bool is_seen = false;
    bool is_gone = false;  ///< One of its two cards is.
    bool is_active = false;
    bool was_given_up = false;  ///< For a fault, when it was last active.
    std::uint64_t resends = 0;  ///< Of packets that had taken it.
};

/// At least one link is active. At first that is a guess, and after any proof only proven ones are.
class Links {
  public:
    /// What has to know when the active links change.
    class Follower : public ListLink<> {
      public:
        virtual void on_move() noexcept = 0;

      protected:
        ~Follower() = default;
    };
    struct Lane {
        Host* host = nullptr;
        std::uint32_t port = 0;
        bool operator==(const Lane&) const = default;
    };
    /// A link that has been given up, or taken back.
    struct Move {
        Pair from;
        Pair to;
        bool is_for_fault = false;
    };

    explicit Links(RouteTable& routes) noexcept : routes_{routes} {}
    Links(const Links&) = delete;
    Links& operator=(const Links&) = delete;
    ~Links();

    [[nodiscard]] std::span<const Lane> active() const noexcept {
        return {active_.data(), active_.size()};
    }
    [[nodiscard]] std::span<Link> all() noexcept { return {links_.data(), links_.size()}; }
    [[nodiscard]] std::span<const Link> all() const noexcept {
        return {links_.data(), links_.size()};
    }
    void add_follower(Follower& follower) noexcept { followers_.push_back(follower); }

    /// Makes the first link, which is active. False if there is no memory.
    [[nodiscard]] bool start(const Pair& guess, bool is_seen) noexcept;
    /// Adds those that are new, and drops those whose card is no longer among `own` or `remotes`.
    void replan(const Plan& plan, const Cards* own, std::span<const Card> remotes) noexcept;
    /// The link by which a packet has come. Null if there is no room for it.
    [[nodiscard]] Link* see(const Pair& pair) noexcept;

    /// A packet that took the active link of `host` is being resent.
    void count_resend(const Host& host) noexcept {
        for (Link& link : links_) link.resends += link.is_active && link.host == &host ? 1 : 0;
    }

    /// These three bound what an unproven stranger gets: one control packet for each request.
    void on_request() noexcept { allowance_ += allowance_ < kUnlimited - 1 ? 1U : 0U; }
    [[nodiscard]] bool take_allowance() noexcept {
        if (allowance_ == 0) return false;
        allowance_ -= allowance_ < kUnlimited ? 1U : 0U;
        return true;
    }
    /// A handshake has ended, which proves the guess if that is still active.
    void on_handshake() noexcept;

    /// A link that the peer has not told of is believed only while no other works, since whoever
    /// knows both incarnations can have one made.
    [[nodiscard]] bool is_believed(const Link& link) const noexcept;

    /// Ends the round, unless no link has answered. Returns whether another should follow at once.
    [[nodiscard]] bool judge() noexcept;
    /// Makes the best links active, up to `rails`.
    [[nodiscard]] std::optional<Move> select(std::uint32_t rails) noexcept;
    /// Whether a link that does not work now would be used if it did.
    [[nodiscard]] bool misses_a_link() const noexcept;

  private:
    static constexpr std::size_t kMostLinks = kMostPlanned + 4;
    static constexpr std::uint32_t kUnlimited = ~0U;
    using Choice = boost::container::static_vector<Link*, kMaxCards>;

    [[nodiscard]] Link* find(const Pair& pair) noexcept;
    [[nodiscard]] Link* add(const Pair& pair, bool is_seen) noexcept;
    void erase(Link& link) noexcept;
    void erase_unwanted() noexcept;
    [[nodiscard]] Choice choose(std::uint32_t rails) noexcept;

    boost::container::static_vector<Lane, kMaxCards> active_;
    RouteTable& routes_;
    boost::container::small_vector<Link, 1> links_;
    List<Follower> followers_;
    std::uint32_t allowance_ = kUnlimited;
};

}  // namespace uct_ud
