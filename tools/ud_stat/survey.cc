#include "survey.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "uct_ud/status.h"

namespace ud_stat {
namespace {

constexpr std::uint64_t kLongSilenceNs = 1'000'000'000;
constexpr double kPacketsOfDoubt = 20;
constexpr std::size_t kProgramLetters = 16;  // as many as a peer is told

using Badness = std::tuple<bool, bool, double, bool, std::uint64_t, bool, std::uint64_t>;

Badness badness_of(const Peer& peer) {
    return {peer.does_not_answer(),
            !peer.error.empty(),
            std::max(peer.outgoing.weight(), peer.incoming.weight()),
            std::ranges::any_of(peer.links, &Link::has_failed),
            peer.unanswered_ns,
            peer.waits_for != "nothing",
            peer.stats.bytes_sent + peer.stats.bytes_received};
}

// The items are large, so each is judged once and moved once. Equals keep their order.
template <class Item, class Judge>
void sort_by(std::vector<Item>& items, Judge judge) {
    std::vector<std::pair<Badness, std::ptrdiff_t>> order;
    order.reserve(items.size());
    for (const Item& item : items) order.emplace_back(judge(item), -std::ssize(order));
    std::ranges::sort(order, std::greater{});
    std::vector<Item> sorted;
    sorted.reserve(items.size());
    for (const auto& [badness, place] : order) sorted.push_back(std::move(items.begin()[-place]));
    items = std::move(sorted);
}

// A count that has gone back is another endpoint's.
void subtract(Loss& loss, std::uint64_t packets, std::uint64_t lost) {
    if (packets <= loss.packets && lost <= loss.lost)
        loss = {loss.packets - packets, loss.lost - lost};
}

}  // namespace

double Loss::share() const {
    return lost == 0 ? 0 : static_cast<double>(lost) / static_cast<double>(std::max(packets, lost));
}

double Loss::weight() const {
    return static_cast<double>(lost) /
           (static_cast<double>(std::max(packets, lost)) + kPacketsOfDoubt);
}

Loss& Loss::operator+=(const Loss& more) {
    packets += more.packets;
    lost += more.lost;
    return *this;
}

bool Peer::does_not_answer() const {
    return unanswered_ns >= kLongSilenceNs || error == to_string(uct_ud::Status::kTimedOut) ||
           error == to_string(uct_ud::Status::kUnreachable);
}

bool Filter::takes(std::uint64_t pid, std::string_view program) const {
    const auto matches = [&](std::string_view wanted) {
        const std::string_view name = wanted.substr(wanted.rfind('/') + 1);
        return wanted == std::to_string(pid) ||
               name.substr(0, kProgramLetters) == program.substr(0, kProgramLetters);
    };
    return processes.empty() || std::ranges::any_of(processes, matches);
}

void subtract_loss(Survey& survey, const Survey& before) {
    using Key = std::tuple<std::uint64_t, std::string_view, std::uint64_t, std::string_view>;
    std::map<Key, const uct_ud::EndpointStats*> earlier;
    for (const Interface& own : before.interfaces) {
        for (const Peer& peer : own.peers)
            earlier[{peer.endpoint, peer.address, own.pid, own.address}] = &peer.stats;
    }
    for (Interface& own : survey.interfaces) {
        for (Peer& peer : own.peers) {
            const auto found = earlier.find({peer.endpoint, peer.address, own.pid, own.address});
            if (found == earlier.end()) continue;
            subtract(peer.outgoing, found->second->packets_sent, found->second->lost_outgoing);
            subtract(peer.incoming, found->second->packets_received, found->second->lost_incoming);
        }
    }
}

void sort_worst_first(Survey& survey) {
    for (Interface& own : survey.interfaces) sort_by(own.peers, badness_of);
    sort_by(survey.interfaces, [](const Interface& own) {
        return own.peers.empty() ? Badness{} : badness_of(own.peers.front());
    });
}

void keep_first_peers(Survey& survey, std::size_t count) {
    for (Interface& own : survey.interfaces) {
        if (own.peers.size() <= count) continue;
        own.unlisted_peers += own.peers.size() - count;
        own.peers.resize(count);
    }
}

}  // namespace ud_stat
