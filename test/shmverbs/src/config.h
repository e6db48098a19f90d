// The SHMVERBS_* knobs, read once when the library is loaded.
#pragma once

#include <cstdint>
#include <ctime>

#include "../profile.h"

namespace shmverbs {

struct Config {
    Config();

    const char* directory;
    uint64_t seed;
    uint32_t ring_slots;
    double loss;
    double duplicate;
    double reorder;
    uint32_t reorder_depth;
    uint64_t reorder_ns;
    uint64_t delay_ns;
    uint64_t post_ns;
    bool abort_on_violation;
    bool print_counters;
    bool needs_fork_init;
    bool headers_only;

    bool faults;  // loss, duplication or reordering is on
    bool named_profile;
    Profile profile;  // of shm0
};

extern const Config config;

// An adapter moves a payload without the CPU. HEADERS_ONLY models that by not moving it at all.
inline uint64_t bytes_to_move(uint64_t length) {
    return config.headers_only && length > 2048 ? 128 : length;
}

inline uint64_t now_ns() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return uint64_t(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

}  // namespace shmverbs
