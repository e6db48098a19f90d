// Runs one pattern of traffic on one library, with both ends in one thread so that the distance
// between CPUs plays no part. Needs shmverbs in LD_PRELOAD.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <ctime>
#include <map>

#include "pattern.h"
#include "raw_side.h"
#include "uct_ud_side.h"
#include "ucx_side.h"

namespace workloads {
namespace {

constexpr std::size_t kLaps = 5;

struct Options {
    std::string library;
    Workload workload;
    std::uint64_t requests = 100'000;
    bool percentiles = false;
};

double seconds_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// The CPU time is that of the median lap, and includes the libraries' own threads.
template <Side Library>
void measure(const Options& options) {
    Pattern<Library> pattern{options.workload};
    const std::uint64_t per_lap = options.requests / kLaps;
    pattern.run(std::max<std::uint64_t>(per_lap, 4 * options.workload.peers), nullptr);

    ud_perf::Histogram times;
    std::array<double, kLaps> cpu_seconds{};
    const auto packets_before = pattern.packets_received();
    const double start = seconds_on(CLOCK_MONOTONIC);
    for (double& lap : cpu_seconds) {
        const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        pattern.run(per_lap, options.percentiles ? &times : nullptr);
        lap = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before;
    }
    const double seconds = seconds_on(CLOCK_MONOTONIC) - start;
    std::ranges::sort(cpu_seconds);

    const std::uint64_t directions = options.workload.traffic == Traffic::kOneWay ? 1 : 2;
    const auto lap_messages = static_cast<double>(per_lap * directions);
    fmt::print(R"({{"cpu_ns": {:.1f}, "million_per_s": {:.4g})",
               1e9 * cpu_seconds[kLaps / 2] / lap_messages, 1e-6 * kLaps * lap_messages / seconds);
    if (packets_before) {
        const auto packets = static_cast<double>(*pattern.packets_received() - *packets_before);
        fmt::print(R"(, "packets": {:.3f})", packets / (kLaps * lap_messages));
    }
    if (options.percentiles) {
        fmt::print(R"(, "p50_us": {:.2f}, "p99_us": {:.2f})",
                   1e-3 * static_cast<double>(times.percentile(0.5)),
                   1e-3 * static_cast<double>(times.percentile(0.99)));
    }
    fmt::print("}}\n");
}

void add_flags(CLI::App& app, Options& options) {
    Workload& workload = options.workload;
    const CLI::Range sizes{std::uint32_t{sizeof(Label)}, kLargestMessage};
    app.option_defaults()->always_capture_default();
    app.add_option("library", options.library)
        ->required()
        ->check(CLI::IsMember({"uct_ud", "ucx", "raw"}));
    app.add_option("--peers", workload.peers, "Connections")->check(CLI::Range(1, 1 << 20));
    app.add_option("--outstanding", workload.outstanding, "Over all connections")
        ->check(CLI::Range(1, 1024));
    app.add_option("--smallest", workload.smallest, "Bytes")->check(sizes);
    app.add_option("--largest", workload.largest, "Bytes; sizes are uniform")->check(sizes);
    const std::map<std::string, Traffic> kinds{{"one-way", Traffic::kOneWay},
                                               {"requests", Traffic::kRequests},
                                               {"exchange", Traffic::kExchange}};
    app.add_option_function<std::string>(
           "--traffic", [&workload, kinds](const auto& name) { workload.traffic = kinds.at(name); },
           "In an exchange, both sides send one message and then poll")
        ->default_str("one-way")
        ->check(CLI::IsMember(kinds));
    app.add_option("--requests", options.requests)->check(CLI::Range(int{kLaps}, 1 << 30));
    app.add_flag("--percentiles", options.percentiles, "Time each request, which costs CPU");
}

}  // namespace
}  // namespace workloads

int main(int argc, char** argv) try {
    using namespace workloads;
    Options options;
    CLI::App app{"Prints, per message, the cost of a pattern of traffic on shmverbs."};
    add_flags(app, options);
    CLI11_PARSE(app, argc, argv);
    options.workload.largest = std::max(options.workload.largest, options.workload.smallest);
    if (options.library == "uct_ud") measure<UctUdSide>(options);
    if (options.library == "ucx") measure<UcxSide>(options);
    if (options.library == "raw") measure<RawSide>(options);
    return 0;
} catch (const std::exception& error) {
    fmt::print(stderr, "ud_workloads: {}\n", error.what());
    return 1;
}
