// Counters and violation messages.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace shmverbs {

enum Counter {
    kPosted,
    kPostCalls,
    kSendCqes,
    kRecvCqes,
    kInjectedDrops,
    kInjectedDuplicates,
    kInjectedReorders,
    kNoReceiveDrops,
    kRingFullDrops,
    kQkeyDrops,
    kUnreachableDrops,
    kCounterCount
};

// A zeroed array of kCounterCount counters that lives until exit and is added into the summary.
uint64_t* new_counters();

// Reports something that a correct verbs program never does.
[[gnu::cold, gnu::noinline, gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

// The first few since the last call. They no longer count at exit.
std::vector<std::string> take_violation_messages();

// Ends the program because the device itself cannot go on. Prints errno.
[[noreturn]] void fatal(const char* what);

}  // namespace shmverbs
