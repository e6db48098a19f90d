#include "uct_ud/port/link_plan.h"

namespace uct_ud {
namespace {

std::span<const Card> own_cards(Datapath& datapath) noexcept {
    const Cards* const cards = datapath.cards(kNever);
    return cards != nullptr ? cards->all : std::span<const Card>{};
}

Pair without_card(Datapath& datapath, const Card& remote, std::uint8_t distance) noexcept {
    return {.remote = remote,
            .local_tier = own_cards(datapath).empty() ? std::uint8_t{} : kLastTier,
            .distance = distance};
}

/// Hosts are mostly cabled alike, so of equals the card in the same `place` wins.
std::optional<Pair> nearest(Datapath& datapath, const Card& remote, std::size_t place,
                            std::optional<std::uint8_t> taken_device = {}) noexcept {
    const std::span cards = own_cards(datapath);
    std::optional<Pair> best;
    for (std::size_t i = 0; i < cards.size(); ++i) {
        const Card& card = cards[(place + i) % cards.size()];
        const auto distance =
            card.device != taken_device ? datapath.distance(card.id, remote.address) : std::nullopt;
        if (distance && (!best || *distance < best->distance))
            best = {remote, card.id, card.device, card.tier, *distance};
    }
    if (best || taken_device) return best;
    const auto distance = datapath.distance(kAnyCard, remote.address);
    return distance ? std::optional{without_card(datapath, remote, *distance)} : std::nullopt;
}

}  // namespace

Plan plan_links(Datapath& datapath, std::span<const Card> remotes) noexcept {
    Plan plan;
    Plan seconds;
    for (std::size_t place = 0; place < std::min(remotes.size(), kMostPlanned); ++place) {
        const std::optional<Pair> first = nearest(datapath, remotes[place], place);
        if (!first) continue;
        plan.insert(std::ranges::upper_bound(plan, first->distance, {}, &Pair::distance), *first);
        if (const auto second = nearest(datapath, remotes[place], place, first->local_device))
            seconds.push_back(*second);
    }
    seconds.resize(std::min(seconds.size(), kMostPlanned - plan.size()));
    plan.insert(plan.end(), seconds.begin(), seconds.end());
    return plan;
}

Plan plan_links(Datapath& datapath, const DeviceAddress& peer) noexcept {
    const auto cards = cards_of(peer);
    return plan_links(datapath, {cards.data(), cards.size()});
}

Pair pair_with(Datapath& datapath, const Card& remote, const DeviceAddress* to) noexcept {
    constexpr std::uint8_t kFarthest = 100;
    for (const Card& card : own_cards(datapath)) {
        if (to == nullptr || !is_same_card(card.address, *to)) continue;
        return {remote, card.id, card.device, card.tier,
                datapath.distance(card.id, remote.address).value_or(kFarthest)};
    }
    return nearest(datapath, remote, 0).value_or(without_card(datapath, remote, kFarthest));
}

boost::container::static_vector<Card, kMaxCards> cards_of(const DeviceAddress& peer) noexcept {
    boost::container::static_vector<Card, kMaxCards> cards;
    for (const DeviceAddress& place : places_of(peer)) cards.push_back({.address = place});
    return cards;
}

}  // namespace uct_ud
