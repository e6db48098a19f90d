// Where this process runs.
#pragma once

#include <string>
#include <vector>

namespace ud_perf {

std::vector<unsigned> allowed_cpus();
void pin_to_cpu(unsigned cpu);
/// Equal for two processes that are confined to the same CPU; empty if this one has several.
std::string describe_seat();

}  // namespace ud_perf
