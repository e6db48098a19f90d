// A survey for people, and for programs.
#pragma once

#include "findings.h"

namespace ud_stat {

[[nodiscard]] std::string format_text(const Survey& survey, const std::vector<Finding>& findings);
[[nodiscard]] std::string format_json(const Survey& survey, const std::vector<Finding>& findings);

}  // namespace ud_stat
