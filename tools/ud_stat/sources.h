// Where reports come from.
#pragma once

#include "survey.h"

namespace ud_stat {

/// Asks the interfaces of this host that this user may see.
[[nodiscard]] Survey ask_processes(const Filter& filter);
/// A directory stands for its *.json, and "-" for the standard input.
[[nodiscard]] Survey read_files(const std::vector<std::string>& paths, const Filter& filter);

}  // namespace ud_stat
