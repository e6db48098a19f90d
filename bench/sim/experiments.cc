// Goodput, resends and fairness under loss, reordering and overload.
#include "experiments.h"

#include <fmt/core.h>

#include <algorithm>

#include "traffic.h"

namespace uct_ud::sim {
namespace {

constexpr Path kFastPath{};
constexpr Path kLongPath{.gigabits = 1, .round_trip = 10 * kMillisecond};
constexpr std::uint64_t kFastMessages = 200'000;
constexpr std::uint64_t kLongMessages = 100'000;

struct Worst {
    double goodput = std::numeric_limits<double>::max();
    double resent_per_lost = 0;
    double resent_percent = 0;
};

Worst worst_stream(Scoreboard& board, const Path& path, const Faults& faults,
                   std::uint64_t messages, unsigned seeds) {
    Worst worst;
    for (unsigned seed = 1; seed <= seeds; ++seed) {
        const TrafficResult result = run_stream(path, faults, messages, seed);
        board.no_failure(result.failure);
        const auto lost = static_cast<double>(std::max<std::uint64_t>(result.lost, 1));
        worst.goodput = std::min(worst.goodput, result.goodput_gigabits);
        worst.resent_per_lost =
            std::max(worst.resent_per_lost, static_cast<double>(result.resent) / lost);
        worst.resent_percent = std::max(worst.resent_percent, 100 * result.resent_share());
    }
    return worst;
}

/// Figures with faults are relative to this run, so it must not be a slow one.
TrafficResult clean_stream(Scoreboard& board, const Path& path, std::uint64_t messages) {
    TrafficResult clean = run_stream(path, {}, messages, 1);
    board.no_failure(clean.failure);
    board.at_least("no loss: % of the link", 100 * clean.utilisation, 95);
    board.at_most("no loss: resends", static_cast<double>(clean.resent), 0);
    return clean;
}

void judge_loss(Scoreboard& board, const Path& path, std::uint64_t messages, unsigned seeds,
                const TrafficResult& clean) {
    for (const auto& [percent, target] : {std::pair{1, 95}, std::pair{5, 80}}) {
        const Worst worst = worst_stream(board, path, {.loss = percent / 100.0}, messages, seeds);
        board.at_least(fmt::format("{}% loss: % of the loss-free goodput", percent),
                       100 * worst.goodput / clean.goodput_gigabits, target);
        board.at_most(fmt::format("{}% loss: resends per lost data packet", percent),
                      worst.resent_per_lost, 1.2);
    }
}

void judge_sharing(Scoreboard& board, std::string_view name, const Contest& contest,
                   double least_fairness = 0.95) {
    const TrafficResult result = run_contest(contest, 1);
    board.no_failure(result.failure);
    board.at_least(fmt::format("{}: Jain's index", name), result.fairness, least_fairness);
    board.at_least(fmt::format("{}: % of the link", name), 100 * result.utilisation, 90);
}

}  // namespace

void measure_loss(Scoreboard& board, unsigned seeds) {
    Scoreboard::heading("100 Gb/s, 10 us round trip, 200,000 full packets, random loss both ways");
    const TrafficResult clean = clean_stream(board, kFastPath, kFastMessages);
    judge_loss(board, kFastPath, kFastMessages, seeds, clean);
}

void measure_reordering(Scoreboard& board, unsigned seeds) {
    Scoreboard::heading("100 Gb/s, 10 us round trip, 200,000 full packets, 5% of packets late");
    for (const Nanos late : {2, 10, 50}) {
        const Faults faults{.reorder = 0.05, .reorder_delay = late * kMicrosecond};
        const Worst worst = worst_stream(board, kFastPath, faults, kFastMessages, seeds);
        board.below(fmt::format("by up to {} us: % resent", late), worst.resent_percent, 1);
        board.at_least(fmt::format("by up to {} us: goodput, Gb/s", late), worst.goodput, 92);
    }
}

void measure_long_path(Scoreboard& board, unsigned seeds) {
    Scoreboard::heading("1 Gb/s, 10 ms round trip, 100,000 full packets");
    const TrafficResult clean = clean_stream(board, kLongPath, kLongMessages);
    judge_loss(board, kLongPath, kLongMessages, seeds, clean);
    const Faults late{.reorder = 0.05, .reorder_delay = kLongPath.round_trip};
    const Worst worst = worst_stream(board, kLongPath, late, kLongMessages, seeds);
    board.below("5% late by up to 10 ms: % resent", worst.resent_percent, 1);
    board.at_least("5% late by up to 10 ms: % of the loss-free goodput",
                   100 * worst.goodput / clean.goodput_gigabits, 95);
}

void measure_incast(Scoreboard& board) {
    Scoreboard::heading("256 senders start at once: the first 100 ms at 100 Gb/s, 1 MiB of buffer");
    const TrafficResult result = run_contest({.senders = 256}, 1);
    board.no_failure(result.failure);
    board.at_least("% of the link", 100 * result.utilisation, 90);
    board.below("% resent", 100 * result.resent_share(), 2);
    board.at_least("Jain's index", result.fairness, 0.95);
    board.at_least("the slowest sender, % of the mean", 100 * result.least_share, 90);
}

void measure_sharing(Scoreboard& board) {
    Scoreboard::heading("Two flows on one 100 Gb/s bottleneck: 50 ms, from 50 ms after both run");
    Contest contest{.settling_time = 50 * kMillisecond, .duration = 50 * kMillisecond};
    judge_sharing(board, "one receiver", contest);
    contest.head_start = 20 * kMillisecond;
    judge_sharing(board, "one receiver, a latecomer", contest);
    contest.separate_receivers = true;
    judge_sharing(board, "two receivers, a latecomer", contest);
    contest.head_start = 0;
    judge_sharing(board, "two receivers", contest);
    contest.extra_delay = 30 * kMicrosecond;
    judge_sharing(board, "two receivers, 10 and 40 us away", contest, 0.85);

    Scoreboard::heading("The same at 1 Gb/s with a 10 ms round trip: 5 s, from 5 s after");
    judge_sharing(board, "two receivers, a latecomer",
                  {.path = kLongPath,
                   .separate_receivers = true,
                   .head_start = 2 * kSecond,
                   .settling_time = 5 * kSecond,
                   .duration = 5 * kSecond},
                  0.94);
}

}  // namespace uct_ud::sim
