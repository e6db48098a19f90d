#include "soak/cards.h"

#include "model/actor.h"

namespace uct_ud::soak {

using model::pick;

void Cards::equip(sim::HostOptions& options) {
    if (!are_rails_apart_ && world_.one_in(5)) return;
    options.more_cards.assign(world_.one_in(4) ? 2 : 1, {options.link});
    options.more_cards.back().tier = pick<std::uint8_t>(world_, {0, 0, 2});
    options.pins_twice = world_.one_in(2);
    options.config.rails = pick(world_, {0U, 0U, 1U, 3U});
}

void Cards::lay() {
    for (std::size_t host = 0; host < world_.net.host_count(); ++host) {
        for (const sim::Host* card : world_.net.host(host).cards()) set_loss(*card, 0);
    }
}

// Two cards that are both ill share their fate, which is no worse than that of either.
void Cards::set_loss(const sim::Host& card, double loss) {
    sim::Network& net = world_.net;
    const auto place_of = [](const sim::Host& each) {
        return std::ranges::find(each.owner().cards(), &each) - each.owner().cards().begin();
    };
    for (std::size_t host = 0; host < net.host_count(); ++host) {
        for (const sim::Host* other : net.host(host).cards()) {
            const sim::Way way{
                .loss = are_rails_apart_ && place_of(card) != place_of(*other) ? 1 : loss};
            net.ways(card.index(), other->index()) = net.ways(other->index(), card.index()) = {way};
        }
    }
}

std::function<void()> Cards::spoil(sim::Host& host) {
    if (host.cards().size() == 1 || !ill_.insert(host.index()).second) return [] {};
    sim::Host& card = host.card((first_ill_ + (are_rails_apart_ ? 0 : host.index())) % 2);
    const std::size_t illness = world_.choose(5);
    world_.net.note(fmt::format("card {} of {} has illness {}", card.name(), host.name(), illness));
    if (illness == 0) card.device().options().manual = true;
    if (illness == 1) card.device().fail();
    if (illness == 2) card.renumber();
    world_.is_renumbered[host.index()] |= illness == 1 || illness == 2;  // its address changes
    if (illness >= 3) set_loss(card, illness == 3 ? 1 : 0.3);
    return [this, &card, &host] {
        if (card.has_device()) card.device().options().manual = false;
        card.wake();
        set_loss(card, 0);
        ill_.erase(host.index());
    };
}

}  // namespace uct_ud::soak
