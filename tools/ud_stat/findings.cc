#include "findings.h"

#include <fmt/format.h>

#include <algorithm>

namespace ud_stat {
namespace {

constexpr std::size_t kMostNamedProcesses = 3;

using Partners = std::map<Host, std::set<Host>>;

// Calls `report(host, others)` for the hosts that are in the most trouble first. Each explains the
// trouble that others have with it.
template <class Report>
void blame_most_troubled(Partners partners, Report report) {
    for (std::size_t count = 0; count < kMostOfSymptom && !partners.empty(); ++count) {
        const auto worst = partners.extract(std::ranges::max_element(
            partners, {}, [](const auto& each) { return each.second.size(); }));
        report(worst.key(), worst.mapped());
        for (auto& [host, others] : partners) others.erase(worst.key());
        std::erase_if(partners, [](const auto& each) { return each.second.empty(); });
    }
}

class SilenceFinder {
  public:
    SilenceFinder(const Survey& survey, const Hosts& hosts) {
        Partners all_peers;
        for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
            if (hosts.of(own) != hosts.of(peer)) all_peers[hosts.of(own)].insert(hosts.of(peer));
            if (!peer.does_not_answer()) return;
            accusers_[hosts.of(peer)].insert(hosts.of(own));
            pids_[hosts.of(peer)].insert(peer.pid);
        });
        troubled_ = accusers_;
        // A host that most of its peers do not answer is the likelier cause.
        for (const auto& [host, peers] : all_peers) {
            std::set<Host> silent;
            for (const Host& peer : peers) {
                if (accuses(host, peer)) silent.insert(peer);
            }
            if (silent.size() > 1 && 2 * silent.size() > peers.size())
                troubled_[host].merge(silent);
        }
    }

    void find(std::vector<Finding>& findings) const {
        blame_most_troubled(troubled_, [&](const Host& host, const std::set<Host>& others) {
            findings.push_back(explain(host, others));
        });
    }

  private:
    [[nodiscard]] bool accuses(const Host& host, const Host& peer) const {
        const auto found = accusers_.find(peer);
        return found != accusers_.end() && found->second.contains(host);
    }

    [[nodiscard]] std::string list_pids(const Host& host) const {
        const std::set<std::uint64_t>& pids = pids_.at(host);
        const std::size_t named = std::min(pids.size(), kMostNamedProcesses);
        const auto end = std::next(pids.begin(), static_cast<std::ptrdiff_t>(named));
        return fmt::format(
            "{}{}", fmt::join(pids.begin(), end, ", "),
            named < pids.size() ? fmt::format(" and {} more", pids.size() - named) : "");
    }

    [[nodiscard]] Finding explain(const Host& host, const std::set<Host>& others) const {
        const Host& first = *others.begin();
        if (others.size() == 1 && first != host && accuses(host, first) && accuses(first, host)) {
            return {"silence",
                    "link",
                    {host, first},
                    fmt::format("{} and {} do not answer each other: check the cards, cables and "
                                "firewalls between them",
                                name_of(host), name_of(first))};
        }
        const std::string whom = others.size() == 1 ? name_of(first) : count_hosts(others.size());
        if (std::ranges::all_of(others, [&](const Host& other) { return accuses(other, host); })) {
            return {"silence",
                    "host",
                    {host},
                    fmt::format("{} does not answer {}, with pid {}: see whether it runs or is "
                                "stopped, then check that host's link",
                                name_of(host), whom, list_pids(host))};
        }
        return {"silence",
                "host",
                {host},
                fmt::format("{} gets no answer from {}: if the job still runs there, check this "
                            "host's card, cable, switch port and firewall",
                            name_of(host), whom)};
    }

    Partners accusers_;
    Partners troubled_;
    std::map<Host, std::set<std::uint64_t>> pids_;
};

void find_failed_links(const Survey& survey, const Hosts& hosts, std::vector<Finding>& findings) {
    Partners partners;
    for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
        for (const Link& link : peer.links) {
            if (!link.has_failed()) continue;
            const Host near{own.host, link.from};
            const Host far{hosts.of(peer).name, link.to};
            partners[near].insert(far);
            partners[far].insert(near);
        }
    });
    blame_most_troubled(partners, [&](const Host& host, const std::set<Host>& others) {
        if (others.size() > 1) {
            findings.push_back(
                {"failed link",
                 "host",
                 {host},
                 fmt::format(
                     "{} has failed, on its links to {} cards: check that card and its cable",
                     name_of(host), others.size())});
            return;
        }
        findings.push_back(
            {"failed link",
             "link",
             {host, *others.begin()},
             fmt::format("the link between {} and {} has failed: check both cards and their cables",
                         name_of(host), name_of(*others.begin()))});
    });
}

}  // namespace

std::vector<Finding> find_faults(const Survey& survey) {
    const Hosts hosts{survey};
    std::vector<Finding> findings;
    SilenceFinder{survey, hosts}.find(findings);
    find_loss(survey, hosts, findings);
    find_failed_links(survey, hosts, findings);
    return findings;
}

}  // namespace ud_stat
