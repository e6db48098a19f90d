// Which host or link is at fault, from what all the interfaces have seen.
#pragma once

#include <compare>

#include "survey.h"

namespace ud_stat {

/// Both parts are needed: containers share addresses, and network namespaces share names.
struct Host {
    std::string name;
    std::string card;
    auto operator<=>(const Host&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

struct Finding {
    const char* symptom = "";  ///< "silence", "loss" or "failed link".
    const char* blame = "";    ///< "host", "link" or "fabric".
    std::vector<Host> hosts;   ///< The host, or the two ends of the link.
    std::string text;
};

/// The worst first, and only a few of each symptom.
[[nodiscard]] std::vector<Finding> find_faults(const Survey& survey);

}  // namespace ud_stat
