// ud_stat: what the interfaces of running or ended jobs have seen of the network.
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <thread>

#include <CLI/CLI.hpp>

#include "format.h"
#include "sources.h"

namespace {

using namespace ud_stat;

constexpr int kBadUsage = 2;
constexpr std::size_t kWatchedPeers = 10;

struct Options {
    std::vector<std::string> files;
    Filter filter;
    bool json = false;
    bool watch = false;
    double interval = 2;
    std::size_t count = SIZE_MAX;
    std::optional<std::size_t> top;
};

void complain(const std::string& message) {
    std::fprintf(stderr, "ud_stat: %s\n", message.c_str());
}

const char* why_none(const Options& options) {
    if (!options.files.empty()) return "no interface in these files is of such a process";
    return "found no interface. Only root sees those of other users, and nobody those with "
           "UCTUD_BACKGROUND_PROGRESS=off or without /dev/shm; UCTUD_STATS_DIR works for all";
}

// The faults and the worst peers come first, and must not scroll away.
std::string fit_to_terminal(const std::string& text) {
    winsize size{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return "\n" + text;
    std::string screen = "\033[H\033[2J";
    std::istringstream lines{text};
    std::size_t rows = 1;  // the cursor's
    for (std::string line; std::getline(lines, line); screen += line + '\n') {
        rows += line.size() / size.ws_col + 1;
        if (rows > size.ws_row) break;
    }
    return screen;
}

bool is_whole(const Survey& survey, const Options& options) {
    return survey.errors.empty() &&
           (!survey.interfaces.empty() || options.filter.processes.empty());
}

// False if the output cannot be written.
bool show(Survey survey, const Options& options) {
    const std::vector<Finding> findings = find_faults(survey);
    sort_worst_first(survey);
    const bool is_screen = options.watch && !options.json;
    keep_first_peers(survey, options.top.value_or(is_screen ? kWatchedPeers : SIZE_MAX));
    std::string text = options.json ? format_json(survey, findings) : format_text(survey, findings);
    if (is_screen) text = fit_to_terminal(text);
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
        complain("cannot write to standard output");
        return false;
    }
    for (const std::string& error : survey.errors) complain(error);
    if (survey.interfaces.empty() && survey.errors.empty()) complain(why_none(options));
    return true;
}

int show_once(const Options& options) {
    Survey survey = options.files.empty() ? ask_processes(options.filter)
                                          : read_files(options.files, options.filter);
    const int status = is_whole(survey, options) ? 0 : 1;
    return show(std::move(survey), options) ? status : 1;
}

int watch(const Options& options) {
    Survey before;
    for (std::size_t shown = 0; shown < options.count; ++shown) {
        if (shown > 0) std::this_thread::sleep_for(std::chrono::duration<double>{options.interval});
        Survey survey = ask_processes(options.filter);
        subtract_loss(survey, before);
        before = survey;
        if (!show(std::move(survey), options)) return 1;
    }
    return is_whole(before, options) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
    CLI::App app{
        "Shows the peers of your running uct_ud programs on this host, the worst first, and names "
        "the host or link that is at fault.",
        "ud_stat"};
    Options options;
    auto* files = app.add_option(
        "files", options.files,
        "Files or directories of UCTUD_STATS_DIR or of --json, in place of this host");
    app.add_option("-p,--process,--pid", options.filter.processes,
                   "Only these process ids or names of programs, parted by commas")
        ->delimiter(',')
        ->allow_extra_args(false);
    app.add_option("-t,--top", options.top,
                   "Only the worst N peers of each interface; with --watch, 10")
        ->check(CLI::Range(0, INT_MAX));
    app.add_flag("--json", options.json, "Print one JSON object");
    auto* watching =
        app.add_flag("-w,--watch", options.watch, "Repeat, with the loss since the last look")
            ->excludes(files);
    app.add_option("-n,--interval", options.interval, "Seconds between looks; 2")
        ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"s", 1}, {"ms", 1e-3}})
                        .description(""))
        ->check(CLI::Range(0.01, 86400.0))
        ->needs(watching);
    app.add_option("-c,--count", options.count, "Stop after N looks")
        ->check(CLI::Range(1, INT_MAX))
        ->needs(watching);
    app.set_version_flag("--version", "ud_stat " UD_STAT_VERSION);
    app.footer(
        "Examples:\n"
        "  ud_stat                                     all that runs here\n"
        "  ud_stat --watch -p lmp                      one program, every 2 s\n"
        "  mpirun -x UCTUD_STATS_DIR=stats ...         then, when the job has ended:\n"
        "  ud_stat --top 3 stats                       all its hosts together");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kBadUsage;
    }
    return options.watch ? watch(options) : show_once(options);
}
