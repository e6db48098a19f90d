#include "options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>

#include "failure.h"

namespace ud_perf {
namespace {

constexpr int kUsageError = 2;
constexpr std::size_t kSweepFirst = 8;
constexpr std::size_t kSweepLast = std::size_t{4} << 20U;
constexpr std::uint32_t kDefaultPeers = 4;
constexpr std::uint32_t kDefaultRequests = 16;

constexpr const char* kExamples = R"(Examples:
  ud_perf -l                                   latency, both ends on this machine
  ud_perf -l -t am_bw --batch 64               message rate
  ud_perf -l -t am_bw -D zcopy --sweep         bandwidth from 8 B to 4 MiB
  ud_perf -l -t rpc --peers 4096 -s 256        requests and replies, with percentiles
  ud_perf -l -x verbs -d rxe0,rxe1 --verify    from one device to another, checking every byte
  ud_perf -d mlx5_0:1 -c 2                     the server, on node1...
  ud_perf -d mlx5_0:1 -c 2 -t am_bw node1      ...and its client

UCTUD_* variables set the library's options; ud_info lists them. See also: man ud_perf)";

/// The flags that Plan::steps is made from.
struct StepFlags {
    std::size_t size = 8;
    bool sweep = false;
    std::optional<std::uint64_t> iterations;
    std::optional<std::uint64_t> warm_up;
};

/// Enough for a steady figure, and few enough to end in seconds at any size.
std::uint64_t default_iterations(const Plan& plan, std::size_t size, bool sweep) {
    std::uint64_t messages = plan.is_stream() ? 2'000'000 : 200'000;
    if (plan.test == Test::kConnect) messages = 2'000;
    messages = std::min(messages, (std::uint64_t{2} << 30U) / std::max<std::size_t>(size, 1));
    if (sweep) messages /= 10;
    return std::max<std::uint64_t>(messages / std::max<std::uint64_t>(plan.flows(), 1), 4);
}

void add_steps(Plan& plan, const StepFlags& flags) {
    const auto add = [&](std::size_t size) {
        const auto count = flags.iterations.value_or(default_iterations(plan, size, flags.sweep));
        const auto warm_up = flags.warm_up.value_or(std::min<std::uint64_t>(count / 10, 10'000));
        plan.steps.push_back({.size = size, .iterations = count, .warm_up = warm_up});
    };
    if (!flags.sweep) {
        add(flags.size);
        return;
    }
    for (std::size_t size = kSweepFirst; size <= kSweepLast; size *= 2) add(size);
}

/// CLI11 would wrap a negative number round, and read a leading 0 as octal.
CLI::Validator whole_number() {
    const auto check = [](std::string& text) -> std::string {
        if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
            return text + " is not a whole number";
        }
        text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
        return {};
    };
    return {check, ""};
}

template <class Enum, std::size_t kCount>
CLI::Option* add_choice(CLI::App& app, const char* flag, Enum& target,
                        const std::array<const char*, kCount>& names, const char* help) {
    const std::vector<std::string> choices(names.begin(), names.end());
    const auto store = [&target, choices](const std::string& text) {
        target = static_cast<Enum>(std::ranges::find(choices, text) - choices.begin());
    };
    return app.add_option_function<std::string>(flag, store, help)
        ->check(CLI::IsMember(choices).description(""));
}

template <class Number>
CLI::Option* add_number(CLI::App& app, const char* flag, Number& target, const char* help) {
    return app.add_option(flag, target, help)->transform(whole_number())->type_name("N");
}

void add_test_flags(CLI::App& app, Plan& plan, StepFlags& steps) {
    app.option_defaults()->group("Test (the client's flags win)");
    add_choice(app, "-t", plan.test, kTestNames,
               "am_lat (default), am_bw, connect, incast, alltoall or rpc")
        ->type_name("TEST");
    add_choice(app, "-D", plan.layout, kLayoutNames, "short (default), bcopy or zcopy")
        ->type_name("LAYOUT");
    auto* size = app.add_option("-s", steps.size, "Bytes per message, such as 8 (default) or 1M")
                     ->transform(whole_number())
                     ->transform(CLI::AsSizeValue(false).description(""))
                     ->type_name("SIZE");
    app.add_flag("--sweep", steps.sweep, "Every power of two from 8 B to 4 MiB")->excludes(size);
    add_number(app, "-n", steps.iterations, "Iterations (default: by test and size)");
    add_number(app, "-w", steps.warm_up, "Warm-up iterations (default: n/10, at most 10000)");
    add_number(app, "-O", plan.outstanding,
               "Outstanding zero-copy or large sends (default 128), or requests (16)");
    add_number(app, "--batch", plan.batch, "Sends per batch scope (default: no scope)");
    add_number(app, "--peers", plan.peers,
               "Interfaces in incast and alltoall, or connections in rpc (default 4)");
    app.add_flag("--verify", plan.verify, "Check order and every byte at the receiver");
}

void add_side_flags(CLI::App& app, Options& options) {
    app.option_defaults()->group("This side");
    auto* host = app.add_option("host", options.host, "The server; without it, be the server");
    app.add_flag("-l", options.local, "Run both ends on this machine")->excludes(host);
    app.add_option("-x", options.datapath, "verbs, udp or auto (default)")
        ->check(CLI::IsMember({"auto", "verbs", "udp"}).description(""))
        ->type_name("DATAPATH");
    app.add_option("-d", options.devices, "The device; with -l, also CLIENT,SERVER")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->take_all()
        ->type_name("DEVICE[:PORT]");
    add_number(app, "-c", options.cpus, "The CPU to run on; with -l, also CLIENT,SERVER")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->take_all()
        ->type_name("CPU");
    add_number(app, "-p", options.port, "The server's TCP port (default 13337)")->type_name("PORT");
}

void add_output_flags(CLI::App& app, Options& options) {
    app.option_defaults()->group("Output");
    auto* json = app.add_flag_callback(
        "--json", [&options] { options.format = Format::kJson; }, "One line of JSON per size");
    app.add_flag_callback(
           "--csv", [&options] { options.format = Format::kCsv; }, "Comma-separated values")
        ->excludes(json);
    app.add_flag("--stats", options.stats, "Add the library's counters of both sides");
    app.add_flag("-f", options.final_only, "Final figures only, no live progress");
}

}  // namespace

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
    Options options;
    StepFlags steps;
    CLI::App app{"Measures the latency and throughput of uct_ud between two processes.", "ud_perf"};
    app.footer(kExamples);
    app.set_version_flag("--version", "ud_perf " UD_PERF_VERSION);
    app.option_defaults()->take_last();
    add_test_flags(app, options.plan, steps);
    add_side_flags(app, options);
    add_output_flags(app, options);
    try {
        app.parse(argc, argv);
        if (options.plan.has_peers() && app.count("--peers") == 0) {
            options.plan.peers = kDefaultPeers;
        }
        if (options.plan.test == Test::kRpc && app.count("-O") == 0) {
            options.plan.outstanding = kDefaultRequests;
        }
        add_steps(options.plan, steps);
        options.plan.validate();
        if (std::max(options.devices.size(), options.cpus.size()) > (options.local ? 2U : 1U)) {
            fail("-d and -c take one value each, or two with -l");
        }
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const std::runtime_error& error) {
        fmt::print(stderr, "ud_perf: {}; see ud_perf --help\n", error.what());
        return kUsageError;
    }
    return options;
}

}  // namespace ud_perf
