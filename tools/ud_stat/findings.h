// Which host or link is at fault, from what all the interfaces have seen.
#pragma once

#include "hosts.h"

namespace ud_stat {

inline constexpr std::size_t kMostOfSymptom = 10;

struct Finding {
    const char* symptom = "";  ///< "silence", "loss" or "failed link".
    const char* blame = "";    ///< "host", "link" or "fabric".
    std::vector<Host> hosts;   ///< The host, or the two ends of the link.
    std::string text;
};

/// Adds those of one symptom.
void find_loss(const Survey& survey, const Hosts& hosts, std::vector<Finding>& findings);
/// The worst first, and only a few of each symptom.
[[nodiscard]] std::vector<Finding> find_faults(const Survey& survey);

}  // namespace ud_stat
