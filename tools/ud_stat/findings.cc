#include "findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace ud_stat {
namespace {

constexpr std::size_t kMostOfSymptom = 10;
constexpr std::size_t kMostNamedProcesses = 3;
// Less loss costs little, and a busy fabric has it.
constexpr double kLeastShare = 0.005;
constexpr double kFewestLost = 5;
// A route counts as lossy as the worst one if it is within this factor of it.
constexpr double kLikeness = 4;

using Route = std::pair<Host, Host>;

std::string name_of(const Host& host) {
    return host.name.empty() ? host.card : fmt::format("{} ({})", host.name, host.card);
}

std::string count_hosts(std::size_t count) {
    return fmt::format("{} host{}", count, count == 1 ? "" : "s");
}

template <class Visit>
void for_each_peer(const Survey& survey, Visit visit) {
    for (const Interface& own : survey.interfaces) {
        for (const Peer& peer : own.peers) {
            if (!peer.card.empty()) visit(own, peer);
        }
    }
}

// A peer that has never answered has told no name, but others on its card may have.
class Hosts {
  public:
    explicit Hosts(const Survey& survey) {
        for (const Interface& own : survey.interfaces) learn(own);
        for_each_peer(survey, [this](const Interface& /*own*/, const Peer& peer) { learn(peer); });
    }

    [[nodiscard]] Host of(const Process& process) const {
        if (!process.host.empty()) return {process.host, process.card};
        const auto found = names_.find(process.card);
        const bool is_sure = found != names_.end() && found->second.size() == 1;
        return {is_sure ? *found->second.begin() : "", process.card};
    }

  private:
    void learn(const Process& process) {
        if (!process.host.empty()) names_[process.card].insert(process.host);
    }

    std::map<std::string, std::set<std::string>> names_;
};

// Of each host, the others that it has trouble with. Calls `report(host, others)` for those with
// the most first. What a host has said that has been reported no longer counts.
template <class Report>
void blame_most_accused(std::map<Host, std::set<Host>> accusers, Report report) {
    for (std::size_t count = 0; count < kMostOfSymptom && !accusers.empty(); ++count) {
        const auto worst = accusers.extract(std::ranges::max_element(
            accusers, {}, [](const auto& each) { return each.second.size(); }));
        report(worst.key(), worst.mapped());
        for (auto& [host, others] : accusers) others.erase(worst.key());
        std::erase_if(accusers, [](const auto& each) { return each.second.empty(); });
    }
}

void find_silence(const Survey& survey, const Hosts& hosts, std::vector<Finding>& findings) {
    std::map<Host, std::set<Host>> accusers;
    std::map<Host, std::set<std::uint64_t>> pids;
    for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
        if (!peer.does_not_answer()) return;
        accusers[hosts.of(peer)].insert(hosts.of(own));
        pids[hosts.of(peer)].insert(peer.pid);
    });
    blame_most_accused(accusers, [&](const Host& host, const std::set<Host>& others) {
        const std::set<std::uint64_t>& silent = pids[host];
        const std::size_t named = std::min(silent.size(), kMostNamedProcesses);
        const auto end = std::next(silent.begin(), static_cast<std::ptrdiff_t>(named));
        findings.push_back(
            {"silence",
             "host",
             {host},
             fmt::format(
                 "{} does not answer {}, with pid {}{}: see whether it runs or is stopped, "
                 "then check that host's link",
                 name_of(host),
                 others.size() == 1 ? name_of(*others.begin()) : count_hosts(others.size()),
                 fmt::join(silent.begin(), end, ", "),
                 named < silent.size() ? fmt::format(" and {} more", silent.size() - named) : "")});
    });
}

void find_failed_links(const Survey& survey, const Hosts& hosts, std::vector<Finding>& findings) {
    std::map<Host, std::set<Host>> partners;
    for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
        for (const Link& link : peer.links) {
            if (!link.has_failed()) continue;
            const Host near{own.host, link.from};
            const Host far{hosts.of(peer).name, link.to};
            partners[near].insert(far);
            partners[far].insert(near);
        }
    });
    blame_most_accused(partners, [&](const Host& host, const std::set<Host>& others) {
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

// Explains the worst route by its receiver, by its sender or by itself, and then the worst of the
// rest.
class LossFinder {
  public:
    // Both ends count a route's packets, so the fuller of the two views stands for it.
    LossFinder(const Survey& survey, const Hosts& hosts) {
        std::map<Route, Loss> by_receivers;
        for_each_peer(survey, [&](const Interface& own, const Peer& peer) {
            routes_[{hosts.of(own), hosts.of(peer)}] += peer.outgoing;
            by_receivers[{hosts.of(peer), hosts.of(own)}] += peer.incoming;
        });
        for (const auto& [route, seen] : by_receivers) {
            Loss& loss = routes_[route];
            if (std::pair{seen.lost, seen.packets} > std::pair{loss.lost, loss.packets})
                loss = seen;
        }
    }

    void find(std::vector<Finding>& findings) {
        for (std::size_t count = 0; count < kMostOfSymptom && !routes_.empty(); ++count) {
            const auto worst = std::ranges::max_element(
                routes_, {}, [](const auto& each) { return badness(each.second); });
            if (badness(worst->second) == 0) return;
            worst_share_ = worst->second.share();
            findings.push_back(explain(Route{worst->first}));
        }
    }

  private:
    struct Evidence {
        std::size_t lossy = 0;
        std::size_t clean = 0;
    };

    static double badness(const Loss& loss) {
        const bool counts =
            static_cast<double>(loss.lost) >= kFewestLost && loss.share() >= kLeastShare;
        return counts ? loss.weight() : 0;
    }
    [[nodiscard]] bool is_lossy(const Loss& loss) const {
        return loss.share() * kLikeness >= worst_share_;
    }

    // Of the other routes that share one end with `route`. Traffic within a host takes no cable.
    [[nodiscard]] Evidence evidence(const Route& route, Host Route::* end) const {
        Evidence found;
        for (const auto& [other, loss] : routes_) {
            if (other.*end != route.*end || other == route || other.first == other.second) continue;
            const bool would_show = static_cast<double>(loss.packets) * worst_share_ >= kFewestLost;
            found.lossy += is_lossy(loss) ? 1U : 0U;
            found.clean += !is_lossy(loss) && would_show ? 1U : 0U;
        }
        return found;
    }

    // Takes the lossy routes that `matches` out. Returns their loss in percent.
    template <class Matches>
    double take(Matches matches) {
        Loss sum;
        std::erase_if(routes_, [&](const auto& each) {
            const bool is_taken = is_lossy(each.second) && matches(each.first);
            if (is_taken) sum += each.second;
            return is_taken;
        });
        return 100 * sum.share();
    }

    Finding blame_end(const Route& route, Host Route::* end, const Evidence& found) {
        const Host& host = route.*end;
        const bool receives = end == &Route::second;
        const double percent = take(
            [&](const Route& other) { return other.*end == host && other.first != other.second; });
        const std::string other = name_of(receives ? route.first : route.second);
        const std::string others =
            found.lossy > 0 ? count_hosts(found.lossy + 1) : other + ", whose other peers are fine";
        return {"loss",
                "host",
                {host},
                fmt::format("{} loses {:.1f}% of the packets {} {}: check its card, cable, switch "
                            "port and firewall",
                            name_of(host), percent, receives ? "that come from" : "that go to",
                            others)};
    }

    Finding explain(const Route& route) {
        const auto is_it = [&](const Route& other) { return other == route; };
        if (route.first == route.second) {
            return {"loss",
                    "host",
                    {route.first},
                    fmt::format("{} loses {:.1f}% of the packets between its own processes: check "
                                "its firewall and its receive buffers",
                                name_of(route.first), take(is_it))};
        }
        const Evidence in = evidence(route, &Route::second);
        const Evidence out = evidence(route, &Route::first);
        if (in.lossy > in.clean && out.lossy > out.clean) {
            return {"loss",
                    "fabric",
                    {},
                    fmt::format("{:.1f}% of the packets are lost between many hosts: check the "
                                "switches",
                                take([](const Route& /*any*/) { return true; }))};
        }
        // Where only one end has reported, its other routes may clear it.
        if (in.lossy > in.clean || (in.clean == 0 && out.clean > out.lossy))
            return blame_end(route, &Route::second, in);
        if (out.lossy > out.clean || (out.clean == 0 && in.clean > in.lossy))
            return blame_end(route, &Route::first, out);
        return {"loss",
                "link",
                {route.first, route.second},
                fmt::format("the link from {} to {} loses {:.1f}% of its packets: check the cables "
                            "and switches between them",
                            name_of(route.first), name_of(route.second), take(is_it))};
    }

    std::map<Route, Loss> routes_;
    double worst_share_ = 0;
};

}  // namespace

std::vector<Finding> find_faults(const Survey& survey) {
    const Hosts hosts{survey};
    std::vector<Finding> findings;
    find_silence(survey, hosts, findings);
    LossFinder{survey, hosts}.find(findings);
    find_failed_links(survey, hosts, findings);
    return findings;
}

}  // namespace ud_stat
