// ud_info: what uct_ud finds on this host, and what it would do with it.
#include <cstdio>
#include <string>

#include <CLI/CLI.hpp>

#include "survey.h"

namespace {

constexpr int kBadUsage = 2;

int fail(const char* message) {
    std::fprintf(stderr, "ud_info: %s\n", message);
    return 1;
}

int report(const std::string& datapath, const std::string& device, bool json) {
    uct_ud::Config config;
    uct_ud::Error error = config.read_environment();
    if (!error && !datapath.empty()) error = config.set("datapath", datapath);
    if (!error && !device.empty()) error = config.set("device", device);
    if (error) return fail(error.message());
    const auto survey = ud_info::take_survey(config);
    if (!survey) return fail(survey.error().message());

    const std::string text = json ? format_json(*survey) : format_text(*survey);
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
        return fail("cannot write to standard output");
    }
    for (const std::string& warning : survey->warnings) {
        std::fprintf(stderr, "ud_info: warning: %s\n", warning.c_str());
    }
    return survey->opened ? 0 : fail(survey->open_error.c_str());
}

}  // namespace

int main(int argc, char** argv) {
    CLI::App app{"Shows the settings, devices and limits of uct_ud on this host.", "ud_info"};
    std::string datapath;
    std::string device;
    bool json = false;
    app.add_option("-x,--datapath", datapath, "auto, verbs or udp; overrides UCTUD_DATAPATH");
    app.add_option("-d,--device", device, "Such as mlx5_0:1 or eth0; overrides UCTUD_DEVICE");
    app.add_flag("--json", json, "Print one JSON object");
    app.set_version_flag("--version", "ud_info " UD_INFO_VERSION);
    app.footer(
        "Examples:\n"
        "  ud_info                          what a program gets by default\n"
        "  ud_info -x verbs                 fails, and says why, unless RDMA works\n"
        "  ud_info --json | jq .interface   the limits, for a script");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kBadUsage;
    }
    return report(datapath, device, json);
}
