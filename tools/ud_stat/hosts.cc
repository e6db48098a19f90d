#include "hosts.h"

#include <fmt/core.h>

#include <algorithm>

namespace ud_stat {

std::string name_of(const Host& host) {
    return host.name.empty() ? host.card : fmt::format("{} ({})", host.name, host.card);
}

std::string count_hosts(std::size_t count) {
    return fmt::format("{} host{}", count, count == 1 ? "" : "s");
}

Hosts::Hosts(const Survey& survey) {
    const auto learn = [this](const Process& process) {
        if (!process.host.empty()) names_[process.card].insert(process.host);
    };
    std::ranges::for_each(survey.interfaces, learn);
    for_each_peer(survey, [&](const Interface& /*own*/, const Peer& peer) { learn(peer); });
    for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
        // Needless resends go to the link with the longer queue, not to the one that loses.
        const bool are_telling = peer.stats.false_resends <= peer.stats.resends / 8;
        for (const Link& link : peer.links) {
            if (peer.links.size() == 1 && link.from == own.card && link.to == peer.card) continue;
            cards_[{of(own), false}][link.from] += are_telling ? link.resends : 0;
            cards_[{of(peer), true}][link.to] += are_telling ? link.resends : 0;
            cards_[{of(own), true}].try_emplace(link.from);
            cards_[{of(peer), false}].try_emplace(link.to);
        }
    });
}

Host Hosts::of(const Process& process) const {
    if (!process.host.empty()) return {process.host, process.card};
    const auto found = names_.find(process.card);
    const bool is_sure = found != names_.end() && found->second.size() == 1;
    return {is_sure ? *found->second.begin() : "", process.card};
}

Host Hosts::pinpoint(const Host& host, bool receives) const {
    const auto found = cards_.find({host, receives});
    if (found == cards_.end()) return host;
    std::uint64_t resends = 0;
    std::string all;
    for (const auto& [card, count] : found->second) {
        resends += count;
        all += (all.empty() ? "" : " or ") + card;
    }
    const auto& [worst, most] =
        *std::ranges::max_element(found->second, {}, &ResendsByCard::value_type::second);
    return {host.name, most > resends - resends / 4 ? worst : all};
}

}  // namespace ud_stat
