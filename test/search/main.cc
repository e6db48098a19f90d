// Engines cannot be copied, so every schedule is played from its start.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "model/options.h"
#include "search/schedule.h"

namespace uct_ud::search {
namespace {

struct Search {
    std::uint64_t most_departures = 2;
    std::uint64_t most_steps = 64;
    model::Totals totals;
    std::uint64_t schedules = 0;
    std::uint64_t steps = 0;
    std::uint64_t cut_short = 0;

    void explore(Scene scene, std::vector<Departure>& departures) {
        std::string name =
            fmt::format("{},{}", kSceneNames[static_cast<std::size_t>(scene)], most_steps);
        for (const auto [step, event] : departures) name += fmt::format(",{}:{}", step, event);
        model::begin_run("--replay", name);
        const std::vector<std::size_t> counts = play(scene, departures, most_steps, totals);
        ++schedules;
        steps += counts.size();
        cut_short += counts.size() == most_steps ? 1U : 0U;
        if (departures.size() == most_departures) return;

        const std::size_t first = departures.empty() ? 0 : departures.back().step + 1;
        for (std::size_t step = first; step < counts.size(); ++step) {
            for (std::size_t event = 1; event < counts[step]; ++event) {
                departures.push_back({step, event});
                explore(scene, departures);
                departures.pop_back();
            }
        }
    }
};

int replay(const std::string& name) {
    std::istringstream text{name};
    std::string scene;
    std::size_t steps = 0;
    std::getline(text, scene, ',');
    text >> steps;
    std::vector<Departure> departures;
    for (char mark = 0; text && !text.eof();) {
        Departure& departure = departures.emplace_back();
        text >> mark >> departure.step >> mark >> departure.event;
    }
    const auto* const found = std::ranges::find(kSceneNames, scene);
    if (!text || found == kSceneNames.end()) {
        std::fputs("--replay takes a schedule as a failure names it, such as crossed,64,3:2\n",
                   stderr);
        return 2;
    }
    model::Totals totals;
    model::begin_run("--replay", name);
    play(static_cast<Scene>(found - kSceneNames.begin()), departures, steps, totals);
    fmt::print("{} passed\n", name);
    return 0;
}

}  // namespace
}  // namespace uct_ud::search

int main(int argc, char** argv) {
    using namespace uct_ud;
    search::Search bounds;
    std::string schedule;
    bool trace = false;
    model::parse_options(
        argc, argv, "Plays every schedule of a handshake, up to a bound.",
        {{"--departures", &bounds.most_departures, "Events that a perfect network would not pick"},
         {"--steps", &bounds.most_steps, "Events in one schedule"},
         {"--replay", &schedule, "Play only this schedule"},
         {"--trace", &trace, "Print the packets, calls and callbacks"}});
    model::report_failures(argv[0], trace);
    if (!schedule.empty()) return search::replay(schedule);

    for (std::size_t scene = 0; scene < search::kSceneNames.size(); ++scene) {
        search::Search one = bounds;
        std::vector<search::Departure> departures;
        one.explore(static_cast<search::Scene>(scene), departures);
        fmt::print(
            "{}: all {} schedules with up to {} departures passed ({} steps; {} reached the "
            "limit of {})\n",
            search::kSceneNames[scene], one.schedules, one.most_departures, one.steps,
            one.cut_short, one.most_steps);
        std::fflush(stdout);
    }
}
