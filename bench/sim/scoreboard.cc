#include "scoreboard.h"

#include <fmt/core.h>

#include <cstdio>

namespace uct_ud::sim {

void Scoreboard::heading(std::string_view text) {
    fmt::print("\n{}\n", text);
    std::fflush(stdout);
}

void Scoreboard::at_least(std::string_view name, double value, double target) {
    judge(name, value, ">=", target, value >= target);
}

void Scoreboard::at_most(std::string_view name, double value, double target) {
    judge(name, value, "<=", target, value <= target);
}

void Scoreboard::below(std::string_view name, double value, double target) {
    judge(name, value, "<", target, value < target);
}

void Scoreboard::no_failure(std::string_view failure) {
    if (failure.empty()) return;
    ++misses_;
    fmt::print("  FAILED: {}\n", failure);
}

void Scoreboard::judge(std::string_view name, double value, const char* relation, double target,
                       bool met) {
    if (!met) ++misses_;
    fmt::print("  {:<56}{:>10.3f}  {:>2} {:<6g} {}\n", name, value, relation, target,
               met ? "ok" : "MISSED");
}

}  // namespace uct_ud::sim
