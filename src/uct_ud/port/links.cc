#include "uct_ud/port/links.h"

#include "common/secret.h"

namespace uct_ud {

Links::~Links() {
    for (const Link& link : links_) routes_.release(*link.host);
}

Link* Links::find(const Pair& pair) noexcept {
    const auto found = std::ranges::find_if(
        links_, [&](const Link& link) { return link.joins(pair.local, pair.remote.address); });
    return found != links_.end() ? &*found : nullptr;
}

// Only what strangers can make gives way.
Link* Links::add(const Pair& pair, bool is_seen) noexcept try {
    if (links_.size() == kMostLinks) {
        const auto spare = std::ranges::find_if(links_, [](const Link& link) {
            return link.is_seen && !link.is_active && !link.health.is_usable();
        });
        if (spare == links_.end()) return nullptr;
        erase(*spare);
    }
    links_.reserve(links_.size() + 1);
    const Result<std::uint64_t> token = draw_secret();
    Host* const host = token ? routes_.acquire(pair.remote.address, pair.local) : nullptr;
    if (host == nullptr) return nullptr;
    return &links_.emplace_back(Link{pair, host, *token | 1U, {}, is_seen});
} catch (const std::bad_alloc&) {
    return nullptr;
}

void Links::erase(Link& link) noexcept {
    routes_.release(*link.host);
    links_.erase(links_.begin() + (&link - links_.data()));
}

void Links::erase_unwanted() noexcept {
    for (std::size_t i = links_.size(); i-- > 0;) {
        Link& link = links_[i];
        if (!link.is_active && (link.is_gone || (link.is_seen && link.health.is_dead())))
            erase(link);
    }
}

bool Links::start(const Pair& guess, bool is_seen) noexcept {
    Link* const link = add(guess, is_seen);
    if (link == nullptr) return false;
    link->is_active = true;
    active_ = {{link->host, guess.remote.address.port}};
    if (is_seen) allowance_ = 0;
    return true;
}

// A link that has only lost its route stays, so that it is asked until that is back.
void Links::replan(const Plan& plan, const Cards* own, std::span<const Card> remotes) noexcept {
    for (Link& link : links_) {
        const auto remote = std::ranges::find_if(
            remotes, [&](const Card& card) { return link.joins(link.local, card.address); });
        if (remote != remotes.end()) link.remote = *remote;
        link.is_gone = remote == remotes.end() && !link.is_seen;
        if (link.local == kAnyCard) continue;
        const auto local = std::ranges::find(own->all, link.local, &Card::id);
        link.is_gone |= local == own->all.end();
        if (!link.is_gone) link.local_device = local->device, link.local_tier = local->tier;
    }
    erase_unwanted();
    for (const Pair& pair : plan) {
        Link* const known = find(pair);
        if (known == nullptr) {
            static_cast<void>(add(pair, false));
        } else {
            static_cast<Pair&>(*known) = pair;
            known->is_seen = false;
        }
    }
}

Link* Links::see(const Pair& pair) noexcept {
    Link* const known = find(pair);
    return known != nullptr ? known : add(pair, true);
}

void Links::on_handshake() noexcept {
    allowance_ = kUnlimited;
    for (Link& link : links_) {
        if (link.is_active) link.health.on_proof();
    }
}

bool Links::is_believed(const Link& link) const noexcept {
    const auto is_known = [](const Link& each) { return !each.is_seen || each.is_active; };
    return is_known(link) || std::ranges::none_of(links_, [&](const Link& other) {
               return is_known(other) && other.health.is_usable() && !other.is_gone;
           });
}

bool Links::judge() noexcept {
    const auto has_answered = [](const Link& link) { return link.health.has_answered(); };
    if (std::ranges::none_of(links_, has_answered)) return false;
    Link* best = nullptr;
    for (Link& link : links_) {
        link.health.record();
        if (has_answered(link) &&
            (best == nullptr || link.health.recent_misses() < best->health.recent_misses()))
            best = &link;
    }
    bool is_unsettled = false;
    for (Link& link : links_) {
        const LinkHealth& health = link.health;
        const bool was_asked = health.is_asked();
        link.health.compare(best->health.recent_misses());
        const bool is_in_doubt =
            health.missed_last() ? link.is_active || health.is_new() : health.is_left();
        is_unsettled |= was_asked && is_in_doubt;
    }
    if (std::ranges::none_of(
            links_, [](const Link& link) { return link.health.is_usable() && !link.is_gone; }))
        best->health.take_back();
    return is_unsettled;
}

// First come links that share no cable. Then one card may serve two as near ones of the other side.
Links::Choice Links::choose(std::uint32_t rails) noexcept {
    boost::container::static_vector<Link*, kMostLinks> fit;
    const auto rank = [](const Link* link) {
        return std::tuple{link->tier(), link->distance, link->is_seen};
    };
    for (Link& link : links_) {
        if (link.health.is_usable() && !link.is_gone && is_believed(link) &&
            (link.is_active || !link.health.missed_last())) {
            fit.insert(std::ranges::upper_bound(fit, rank(&link), {}, rank), &link);
        }
    }
    Choice chosen;
    for (const bool needs_both : {true, false}) {
        for (Link* link : fit) {
            if (chosen.size() == rails || link->tier() != fit.front()->tier()) break;
            const bool has_new_local =
                std::ranges::count(chosen, link->local_device, &Link::local_device) == 0;
            const bool has_new_remote = std::ranges::none_of(chosen, [&](const Link* other) {
                return other->remote.device == link->remote.device;
            });
            const bool is_as_near = link->distance == fit.front()->distance;
            if (needs_both ? has_new_local && has_new_remote
                           : is_as_near && has_new_local != has_new_remote)
                chosen.push_back(link);
        }
    }
    return chosen;
}

std::optional<Links::Move> Links::select(std::uint32_t rails) noexcept {
    const Choice chosen = choose(rails);
    if (chosen.empty()) return {};
    allowance_ = kUnlimited;
    decltype(active_) lanes;
    for (const Link* link : chosen) lanes.push_back({link->host, link->remote.address.port});
    if (lanes == active_) return {};

    std::optional<Move> move;
    const auto newcomer = std::ranges::find(chosen, false, &Link::is_active);
    const Link& taken = **(newcomer != chosen.end() ? newcomer : chosen.begin());
    // To add a rail is no move, unless that had been given up.
    if (!taken.is_active && taken.was_given_up) move = {*chosen.front(), taken};
    for (Link& link : links_) {
        const bool is_chosen = std::ranges::count(chosen, &link) > 0;
        if (link.is_active && !is_chosen && link.health.is_proven()) {
            link.was_given_up = link.is_gone || link.health.is_left();
            move = {link, taken, link.was_given_up};
        }
        link.is_active = is_chosen;
    }
    active_ = lanes;
    for (Follower& follower : followers_) follower.on_move();
    erase_unwanted();
    return move;
}

bool Links::misses_a_link() const noexcept {
    const unsigned tier = std::ranges::find(links_, true, &Link::is_active)->tier();
    return std::ranges::any_of(links_, [tier](const Link& link) {
        const LinkHealth& health = link.health;
        if (link.is_seen || link.is_gone || link.is_active) return link.is_gone;
        if (health.is_proven() && (health.is_left() || health.missed_last()))
            return link.tier() <= tier;
        return link.tier() < tier;
    });
}

}  // namespace uct_ud
