// What the programs and streams of one seeded run share.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <set>

#include "sim/process/world.h"

namespace uct_ud::test {

class Program;
class Stream;

inline constexpr Nanos kPeerTimeout = 4 * kSecond;
inline constexpr unsigned kSpareBuffers = 256;

/// What has been seen, so that a test can tell that its runs were not empty.
struct Totals {
    std::uint64_t messages = 0, in_background = 0, completions = 0, requests = 0, failures = 0;
    std::uint64_t quiet_descriptors = 0;
    std::uint64_t gets = 0, puts = 0, refusals = 0, fenced = 0, withdrawals = 0, shared = 0;
};

class Run {
  public:
    Run(std::uint64_t seed, Totals& all) : world{seed}, totals{all} { net.keep_trace(trace_lines); }

    [[nodiscard]] bool chance(double probability) { return net.random().chance(probability); }
    template <class Integer>
    [[nodiscard]] Integer below(Integer limit) {
        return net.random().below(limit);
    }
    template <class T>
    [[nodiscard]] T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    /// Aborts otherwise, as most checks are inside callbacks that cannot throw.
    void expect(bool holds, const char* broken, const std::string& subject = "the run") {
        if (holds) return;
        std::fprintf(stderr, "%sFAILED with TEST_SEED=%" PRIu64 ": %s: %s\n", net.trace().c_str(),
                     net.seed(), subject.c_str(), broken);
        std::abort();
    }

    /// From now on, connections between the two have a cause to fail.
    void trouble(const Program& one, const Program& other) {
        troubled_.insert(std::minmax({&one, &other}));
    }
    [[nodiscard]] bool is_troubled(const Program& one, const Program& other) const {
        return troubled_.contains(std::minmax({&one, &other}));
    }

    static inline std::size_t trace_lines = 0;

    sim::World world;
    sim::Network& net = world.network();
    Totals& totals;
    std::vector<Stream*> streams;  ///< By their numbers.
    bool may_reset = false;        ///< Whether calls that can reset a connection are made.
    bool has_accesses = false;
    bool is_settling = false;  ///< Then callbacks start nothing new.

  private:
    std::set<std::pair<const Program*, const Program*>> troubled_;
};

}  // namespace uct_ud::test
