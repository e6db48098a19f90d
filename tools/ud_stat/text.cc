#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <utility>

#include "format.h"

namespace ud_stat {
namespace {

constexpr std::uint64_t kOneJobSeconds = 60;
constexpr std::uint64_t kLastSecond = 253'402'300'799;  // of the year 9999
constexpr std::size_t kColumns = 11;
using Row = std::array<std::string, kColumns>;
// The peer, the links and the last column are aligned to the left.
constexpr std::size_t kLinksColumn = 9;

// Three digits and a unit, each unit being 1000 of the one before.
std::string scaled(std::uint64_t number, std::span<const char* const> units) {
    if (number < 1000) return std::to_string(number) + units.front();
    auto value = static_cast<double>(number);
    for (; value >= 999.5 && units.size() > 1; units = units.subspan(1)) value /= 1000;
    const int decimals = (value < 9.995 ? 1 : 0) + (value < 99.95 ? 1 : 0);
    return fmt::format("{:.{}f}{}", value, decimals, units.front());
}

std::string count(std::uint64_t number) {
    return scaled(number, std::array{"", "k", "M", "G", "T"});
}

std::string bytes(std::uint64_t number) {
    return scaled(number, std::array{"B", "kB", "MB", "GB", "TB", "PB", "EB"});
}

std::string duration(std::uint64_t ns) { return scaled(ns, std::array{"ns", "us", "ms", "s"}); }

std::string percent(const Loss& loss) {
    if (loss.lost == 0) return loss.packets == 0 ? "-" : "0";
    return loss.share() < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * loss.share());
}

std::string name_of(const Process& process) {
    if (process.address.empty()) return "(not known yet)";
    if (process.host.empty()) return fmt::format("pid {} at {}", process.pid, process.address);
    return fmt::format("{} pid {} ({})", process.host, process.pid, process.program);
}

std::string links_of(const Peer& peer) {
    std::string text;
    for (const Link& link : peer.links) {
        text += (text.empty() ? "" : ", ") + link.from + ">" + link.to;
        text += link.has_failed() ? " failed" : " x" + std::to_string(link.paths);
    }
    return text.empty() ? "-" : text;
}

std::string wait_of(const Peer& peer) {
    if (!peer.error.empty()) return "(failed: " + peer.error + ")";
    if (peer.state == "closed") return "(closed)";
    if (peer.unanswered_ns == 0) return peer.waits_for;
    return fmt::format("{}, in vain for {}", peer.waits_for, duration(peer.unanswered_ns));
}

Row row_of(const Peer& peer) {
    const uct_ud::EndpointStats& stats = peer.stats;
    return {name_of(peer),
            count(stats.messages_sent),
            bytes(stats.bytes_sent),
            count(stats.messages_received),
            bytes(stats.bytes_received),
            stats.rtt_ns == 0 ? "-" : duration(stats.rtt_ns),
            std::to_string(std::min(stats.window, stats.credit)),
            percent(peer.outgoing),
            percent(peer.incoming),
            links_of(peer),
            wait_of(peer)};
}

void add_table(std::string& text, const std::vector<Peer>& peers) {
    std::vector<Row> rows{{"PEER", "SENT", "BYTES", "RECEIVED", "BYTES", "RTT", "WINDOW",
                           "LOSS OUT", "LOSS IN", "CARDS, PATHS", "WAITS FOR"}};
    rows.reserve(peers.size() + 1);
    std::ranges::transform(peers, std::back_inserter(rows), row_of);
    std::array<std::size_t, kColumns> widths{};
    for (const Row& row : rows) {
        for (std::size_t i = 0; i < kColumns; ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    for (const Row& row : rows) {
        for (std::size_t i = 0; i + 1 < kColumns; ++i) {
            const std::size_t gap = widths[i] - row[i].size();
            const std::size_t before = i == 0 || i == kLinksColumn ? 0 : gap;
            text.append(2 + before, ' ').append(row[i]).append(gap - before, ' ');
        }
        text.append("  ").append(row.back()).append("\n");
    }
}

void add_interface(std::string& text, const Interface& own) {
    const uct_ud::IfaceStats& stats = own.stats;
    text += fmt::format(
        "{} on {}, {}: sent {} messages ({}), received {} ({}), resent {} packets\n", name_of(own),
        own.device, own.address, count(stats.messages_sent), bytes(stats.bytes_sent),
        count(stats.messages_received), bytes(stats.bytes_received), count(stats.resends));
    if (!own.peers.empty()) add_table(text, own.peers);
    if (own.unlisted_peers > 0) text += fmt::format("  and {} more\n", own.unlisted_peers);
}

// A directory that was used twice holds the files of several jobs.
void add_times(std::string& text, const Survey& survey) {
    if (survey.interfaces.empty()) return;
    const auto [first, last] = std::ranges::minmax_element(survey.interfaces, {}, &Interface::time);
    if (last->time - first->time < kOneJobSeconds) return;
    const auto date = [](std::uint64_t time) {
        return fmt::gmtime(static_cast<std::time_t>(std::min(time, kLastSecond)));
    };
    text += fmt::format("These reports date from {:%F %T} to {:%F %T} UTC. Are they of one job?\n",
                        date(first->time), date(last->time));
}

}  // namespace

std::string format_text(const Survey& survey, const std::vector<Finding>& findings) {
    std::string text;
    for (const Finding& finding : findings) text += "Fault: " + finding.text + "\n";
    if (findings.empty() && !survey.interfaces.empty()) text += "No fault found.\n";
    add_times(text, survey);
    bool needs_gap = true;
    for (const Interface& own : survey.interfaces) {
        if (std::exchange(needs_gap, !own.peers.empty()) || !own.peers.empty()) text += '\n';
        add_interface(text, own);
    }
    return text;
}

}  // namespace ud_stat
