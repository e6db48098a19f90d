// ud_sim: measures the protocol on the simulated network, against its targets.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "experiments.h"
#include "fabric_command.h"

namespace {

struct Experiment {
    const char* name;
    const char* meaning;
    std::function<void(uct_ud::sim::Scoreboard&)> run;
};

int run(int argc, char** argv) {
    using namespace uct_ud::sim;
    unsigned seeds = 3;
    Timing timing;
    const std::vector<Experiment> experiments{
        {"loss", "One stream under random loss", [&](auto& board) { measure_loss(board, seeds); }},
        {"reorder", "One stream under reordering",
         [&](auto& board) { measure_reordering(board, seeds); }},
        {"long-path", "Both at 1 Gb/s with a 10 ms round trip",
         [&](auto& board) { measure_long_path(board, seeds); }},
        {"rare-loss", "One lost message beside busy connections", measure_rare_loss},
        {"incast", "256 senders and one receiver", measure_incast},
        {"share", "Two flows on one bottleneck", measure_sharing},
        {"paths", "Loads and faults on a leaf-spine fabric", measure_paths},
        {"isolation", "A healthy peer beside 10,000 stalled ones of each kind", measure_isolation},
        {"memory", "The size of 100,000 idle endpoints", measure_endpoint_memory},
        {"idle", "What they add to a progress call",
         [&](auto& board) { measure_idle_progress(board, timing); }},
        {"connect", "The time to connect them",
         [&](auto& board) { measure_connecting(board, timing); }},
    };

    CLI::App app{
        "Measures uct_ud with its default settings on a simulated network. Runs the named\n"
        "experiments, or all of them, and exits with 1 if a figure misses its target."};
    app.fallthrough();
    app.add_option("--seeds", seeds, "Runs for each case with random faults; the worst counts")
        ->check(CLI::Range(1U, 1000U))
        ->capture_default_str();
    app.add_flag_callback(
        "--busy-machine", [&] { timing = {.repeats = 2, .margin = 3}; },
        "Lets ratios of processor time be three times their targets, which still shows a cost "
        "that grows with the number of endpoints");
    for (const Experiment& each : experiments) app.add_subcommand(each.name, each.meaning);
    FabricCommand fabric{app};
    try {
        app.parse(FabricCommand::words_of(argc, argv));
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    if (fabric.is_chosen() && app.get_subcommands().size() == 1) return fabric.run();

    Scoreboard board;
    for (const Experiment& each : experiments) {
        if (app.get_subcommands().empty() || app.got_subcommand(each.name)) each.run(board);
    }
    fmt::print("\nTargets missed: {}\n", board.misses());
    return (fabric.is_chosen() && fabric.run() != 0) || board.misses() > 0 ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        return run(argc, argv);
    } catch (const std::invalid_argument& error) {
        fmt::print(stderr, "ud_sim: {}\n", error.what());
        return 2;
    } catch (const std::exception& error) {
        fmt::print(stderr, "ud_sim: {}\n", error.what());
        return 1;
    }
}
