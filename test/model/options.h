// The command line of a checker. CLI11 is slow to compile, so it stays behind this.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <variant>

namespace uct_ud::model {

struct Option {
    const char* flag;
    std::variant<std::uint64_t*, std::string*, bool*> value;
    const char* help;
};

/// Exits after --help, or with 2 after a mistake.
void parse_options(int argc, char** argv, const char* purpose,
                   std::initializer_list<Option> options);

}  // namespace uct_ud::model
