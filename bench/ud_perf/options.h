// The command line.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "plan.h"

namespace ud_perf {

enum class Format : std::uint8_t { kTable, kCsv, kJson };

struct Options {
    Plan plan;

    std::string host;  ///< Empty for the server and with `local`.
    std::uint16_t port = 13337;
    bool local = false;
    std::string datapath;  ///< Empty leaves the choice to the environment.
    /// This side's; with `local`, the client's and then the server's.
    std::vector<std::string> devices;
    std::vector<unsigned> cpus;

    Format format = Format::kTable;
    bool stats = false;
    bool final_only = false;
};

/// The options, or an exit status once help or a complaint has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace ud_perf
