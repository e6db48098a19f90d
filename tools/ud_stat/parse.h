// Reads a report: that of an interface, or the output of ud_stat --json.
#pragma once

#include <optional>

#include "survey.h"

namespace ud_stat {

/// Empty if `json` is no whole report. Keys that it does not know are passed over.
[[nodiscard]] std::optional<std::vector<Interface>> parse_report(std::string_view json);

}  // namespace ud_stat
