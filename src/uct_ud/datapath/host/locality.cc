#include "uct_ud/datapath/host/locality.h"

#include <sched.h>

#include <fstream>

namespace uct_ud {

bool is_near(const std::string& folder) {
    cpu_set_t allowed;
    std::ifstream list{folder + "/device/local_cpulist"};  // such as "0-15,32-47"
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return true;
    bool is_known = false;
    for (std::size_t first = 0; list >> first; list.ignore()) {
        std::size_t last = first;
        if (list.peek() == '-') list.ignore() >> last;
        for (std::size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) {
            if (CPU_ISSET(cpu, &allowed)) return true;
        }
        is_known = true;
    }
    return !is_known;
}

}  // namespace uct_ud
