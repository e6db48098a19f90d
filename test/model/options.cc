#include "model/options.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace uct_ud::model {

void parse_options(int argc, char** argv, const char* purpose,
                   std::initializer_list<Option> options) {
    CLI::App app{purpose};
    for (const Option& option : options) {
        if (auto* const* number = std::get_if<std::uint64_t*>(&option.value)) {
            app.add_option(option.flag, **number, option.help)
                ->capture_default_str()
                ->check(CLI::NonNegativeNumber);
        } else if (auto* const* text = std::get_if<std::string*>(&option.value)) {
            app.add_option(option.flag, **text, option.help);
        } else {
            app.add_flag(option.flag, *std::get<bool*>(option.value), option.help);
        }
    }
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        std::exit(app.exit(error) == 0 ? 0 : 2);
    }
}

}  // namespace uct_ud::model
