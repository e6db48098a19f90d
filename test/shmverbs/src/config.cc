#include "config.h"

#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstdlib>

namespace shmverbs {
namespace {

// A mistyped knob would silently change a measurement, so it ends the program.
[[noreturn]] void reject(const char* name) {
    fprintf(stderr, "shmverbs: bad value %s=%s\n", name, getenv(name));
    _exit(2);
}

double number(const char* name, double fallback, double low, double high) {
    const char* text = getenv(name);
    if (!text || !*text) return fallback;
    char* end;
    const double value = strtod(text, &end);
    if (*end || !(value >= low && value <= high)) reject(name);
    return value;
}

uint32_t integer(const char* name, uint64_t fallback, double low, double high) {
    return uint32_t(number(name, double(fallback), low, high));
}

uint64_t microseconds_as_ns(const char* name, double fallback) {
    return uint64_t(1000 * number(name, fallback, 0, 1e7));
}

uint32_t power_of_two(const char* name, uint32_t fallback, uint32_t low, uint32_t high) {
    const uint32_t value = integer(name, fallback, low, high);
    if (!std::has_single_bit(value)) reject(name);
    return value;
}

const char* profile_name() {
    const char* name = getenv("SHMVERBS_PROFILE");
    return name && *name ? name : nullptr;
}

Profile read_profile() {
    std::optional<Profile> profile = profile_name() ? find_profile(profile_name()) : Profile{};
    if (!profile) reject("SHMVERBS_PROFILE");
    profile->first_qpn = integer("SHMVERBS_FIRST_QPN", 0, 2, 0xfffffe);
    profile->lmc = uint8_t(integer("SHMVERBS_LMC", profile->lmc, 0, 7));
    profile->mtu = power_of_two("SHMVERBS_MTU", profile->mtu, 256, 4096);
    profile->max_inline = integer("SHMVERBS_MAX_INLINE", profile->max_inline, 0, 4096);
    profile->late_polls = integer("SHMVERBS_LATE_POLLS", profile->late_polls, 0, 1e9);
    profile->late_ns = microseconds_as_ns("SHMVERBS_LATE_US", 0);
    return *profile;
}

}  // namespace

Config::Config()
    : directory(getenv("SHMVERBS_DIR") ? getenv("SHMVERBS_DIR") : "/dev/shm"),
      seed(uint64_t(number("SHMVERBS_SEED", 1, 0, 1e15))),
      ring_slots(power_of_two("SHMVERBS_RING", 4096, 2, 65536)),
      loss(number("SHMVERBS_LOSS", 0, 0, 1)),
      duplicate(number("SHMVERBS_DUP", 0, 0, 1)),
      reorder(number("SHMVERBS_REORDER", 0, 0, 1)),
      reorder_depth(integer("SHMVERBS_REORDER_DEPTH", 3, 1, 255)),
      reorder_ns(microseconds_as_ns("SHMVERBS_REORDER_US", 10)),
      delay_ns(microseconds_as_ns("SHMVERBS_DELAY_US", 0)),
      post_ns(integer("SHMVERBS_POST_NS", 0, 0, 1e9)),
      abort_on_violation(number("SHMVERBS_ABORT", 0, 0, 1) > 0),
      print_counters(number("SHMVERBS_STATS", 0, 0, 1) > 0),
      needs_fork_init(number("SHMVERBS_NEEDS_FORK_INIT", 0, 0, 1) > 0),
      headers_only(number("SHMVERBS_HEADERS_ONLY", 0, 0, 1) > 0),
      faults(loss > 0 || duplicate > 0 || reorder > 0),
      named_profile(profile_name() != nullptr),
      profile(read_profile()) {}

[[gnu::init_priority(101)]] const Config config;

}  // namespace shmverbs
