// Prints figures beside their targets, and remembers the misses.
#pragma once

#include <string_view>

namespace uct_ud::sim {

class Scoreboard {
  public:
    static void heading(std::string_view text);

    void at_least(std::string_view name, double value, double target);
    void at_most(std::string_view name, double value, double target);
    void below(std::string_view name, double value, double target);
    /// A miss, unless `failure` is empty.
    void no_failure(std::string_view failure);

    [[nodiscard]] unsigned misses() const { return misses_; }

  private:
    void judge(std::string_view name, double value, const char* relation, double target, bool met);

    unsigned misses_ = 0;
};

}  // namespace uct_ud::sim
