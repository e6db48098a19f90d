#include "model/options.h"
#include "soak/run.h"

int main(int argc, char** argv) {
    using namespace uct_ud;
    std::uint64_t seed = 1;
    std::uint64_t runs = 1;
    bool trace = false;
    model::parse_options(argc, argv,
                         "Runs random calls and faults against a model of the contract.",
                         {{"--seed", &seed, "The seed of the first run; each next has one more"},
                          {"--runs", &runs, "How many runs"},
                          {"--trace", &trace, "Print the packets, calls and callbacks"}});
    model::report_failures(argv[0], trace);

    model::Totals totals;
    std::uint64_t digest = 0;
    for (std::uint64_t i = 0; i < runs; ++i) {
        model::begin_run("--seed", std::to_string(seed + i));
        digest += soak::run(seed + i, totals);
    }
    fmt::print(
        "{} runs from seed {} passed: {} interfaces, {} endpoints ({} ended in an error), {} "
        "messages, {} completions, {} packets ({} lost), digest {:016x}\n",
        runs, seed, totals.interfaces, totals.endpoints, totals.failures, totals.messages,
        totals.completions, totals.packets, totals.lost, digest);
}
