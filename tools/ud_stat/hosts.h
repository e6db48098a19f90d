// The hosts that a survey tells of.
#pragma once

#include <compare>
#include <map>
#include <set>

#include "survey.h"

namespace ud_stat {

/// Both parts are needed: containers share addresses, and network namespaces share names.
struct Host {
    std::string name;
    std::string card;
    auto operator<=>(const Host&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

[[nodiscard]] std::string name_of(const Host& host);
/// Such as "3 hosts".
[[nodiscard]] std::string count_hosts(std::size_t count);

/// Leaves out the endpoints that have no peer yet.
template <class Visit>
void for_each_peer(const Survey& survey, Visit visit) {
    for (const Interface& own : survey.interfaces) {
        for (const Peer& peer : own.peers) {
            if (!peer.card.empty()) visit(own, peer);
        }
    }
}

class Hosts {
  public:
    explicit Hosts(const Survey& survey);

    /// By its first card. A peer that has never answered has told no name, but others on that card
    /// may have.
    [[nodiscard]] Host of(const Process& process) const;
    /// With the card where most of the packets to it, or from it, had to be resent; or with all its
    /// cards, if none stands out.
    [[nodiscard]] Host pinpoint(const Host& host, bool receives) const;

  private:
    using ResendsByCard = std::map<std::string, std::uint64_t>;

    std::map<std::string, std::set<std::string>> names_;
    std::map<std::pair<Host, bool>, ResendsByCard> cards_;
};

}  // namespace ud_stat
