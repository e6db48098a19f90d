#include <fmt/core.h>

#include <algorithm>

#include "findings.h"

namespace ud_stat {
namespace {

// Less loss costs little, and a busy fabric has it.
constexpr double kLeastShare = 0.005;
constexpr double kFewestLost = 5;
// A route counts as lossy as the worst one if it is within this factor of it.
constexpr double kLikeness = 4;

using Route = std::pair<Host, Host>;

// Explains the worst route by its receiver, by its sender or by itself, and then the worst of the
// rest.
class LossFinder {
  public:
    // Both ends count a route's packets, so the fuller of the two views stands for it.
    LossFinder(const Survey& survey, const Hosts& hosts) : hosts_{hosts} {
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
        const Host culprit = hosts_.pinpoint(host, receives);
        return {"loss",
                "host",
                {culprit},
                fmt::format("{} loses {:.1f}% of the packets {} {}: check its card, cable, switch "
                            "port and firewall",
                            name_of(culprit), percent, receives ? "that come from" : "that go to",
                            others)};
    }

    Finding explain(const Route& route) {
        const auto is_it = [&](const Route& other) { return other == route; };
        if (route.first == route.second) {
            return {"loss",
                    "host",
                    {route.first},
                    fmt::format("{} loses {:.1f}% of the packets between its own processes: check "
                                "its card, its receive buffers and any firewall",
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
        const Host from = hosts_.pinpoint(route.first, false);
        const Host to = hosts_.pinpoint(route.second, true);
        return {"loss",
                "link",
                {from, to},
                fmt::format("the link from {} to {} loses {:.1f}% of its packets: check the cables "
                            "and switches between them",
                            name_of(from), name_of(to), take(is_it))};
    }

    const Hosts& hosts_;
    std::map<Route, Loss> routes_;
    double worst_share_ = 0;
};

}  // namespace

void find_loss(const Survey& survey, const Hosts& hosts, std::vector<Finding>& findings) {
    LossFinder{survey, hosts}.find(findings);
}

}  // namespace ud_stat
