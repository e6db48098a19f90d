// The loads and faults of the leaf-spine fabric, against their targets.
#include <fmt/core.h>

#include "experiments.h"
#include "fabric_run.h"

namespace uct_ud::sim {
namespace {

constexpr unsigned kFabricSeeds = 5;

void judge_fabric(Scoreboard& board, std::string_view name, double target, FabricSettings settings,
                  double slow_call_us = 0) {
    double ratios = 0;
    double slow_calls = 0;
    for (settings.seed = 1; settings.seed <= kFabricSeeds; ++settings.seed) {
        const FabricResult result = run_fabric(FabricPlan{settings});
        if (result.failed > 0) board.no_failure(fmt::format("{}: {}", name, result.to_string()));
        ratios += result.ratio();
        slow_calls += static_cast<double>(result.slow_call) / kMicrosecond;
    }
    board.at_most(name, ratios / kFabricSeeds, target);
    if (slow_call_us > 0) {
        board.at_most("those calls, 99th percentile in us", slow_calls / kFabricSeeds,
                      slow_call_us);
    }
}

}  // namespace

void measure_paths(Scoreboard& board) {
    Scoreboard::heading("64 hosts on a leaf-spine: time over the bound, mean of seeds 1 to 5");
    judge_fabric(board, "permutation, 32 MiB", 1.06, {.kib = 32768});
    judge_fabric(board, "permutation, 2 MiB", 1.20, {});
    judge_fabric(board, "all-to-all", 1.16, {.load = Load::kAllToAll, .kib = 128});
    judge_fabric(board, "ring", 1.18, {.load = Load::kRing, .kib = 256, .steps = 16});
    judge_fabric(board, "incast of 31", 1.01, {.load = Load::kIncast});
    judge_fabric(board, "a slow cable", 1.10, {.kib = 8192, .fault = CableFault::kSlow});
    judge_fabric(board, "a dead cable", 1.15, {.kib = 8192, .fault = CableFault::kDead});
    judge_fabric(board, "a lossy cable", 1.15, {.kib = 8192, .fault = CableFault::kLossy});
    judge_fabric(board, "2:1 oversubscribed", 1.20, {.kib = 8192, .spines = 4});
    judge_fabric(board, "beside 512 B calls", 1.12, {.kib = 8192, .rpc = 20}, 33);
    judge_fabric(board, "one flow among 63 light peers, 400 Gb/s", 1.10,
                 {.load = Load::kPair, .kib = 32768, .rpc = 20, .gbps = 400});
    judge_fabric(board, "one switch", 1.05, {.kib = 8192, .leaves = 1, .per_leaf = 16});
    judge_fabric(board, "25 Gb/s", 1.15, {.kib = 16384, .gbps = 25});
    judge_fabric(board, "400 Gb/s", 1.15, {.kib = 16384, .gbps = 400});
    judge_fabric(board, "clocks that drift", 1.15, {.kib = 16384, .drift_ppm = 100});
    judge_fabric(board, "switches that spray", 1.3, {.kib = 16384, .routing = Routing::kSpray});
}

}  // namespace uct_ud::sim
