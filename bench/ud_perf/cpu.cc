#include "cpu.h"

#include <sched.h>

#include <fstream>

#include "failure.h"

namespace ud_perf {

std::vector<unsigned> allowed_cpus() {
    cpu_set_t set{};
    std::vector<unsigned> cpus;
    if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
    }
    return cpus;
}

void pin_to_cpu(unsigned cpu) {
    cpu_set_t set{};
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0) {
        fail("cannot run on CPU {}; give -c one that lscpu shows as on-line", cpu);
    }
}

std::string describe_seat() {
    const std::vector<unsigned> cpus = allowed_cpus();
    std::string kernel;
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> kernel;
    return cpus.size() == 1 && !kernel.empty() ? fmt::format("{}/{}", kernel, cpus.front()) : "";
}

}  // namespace ud_perf
