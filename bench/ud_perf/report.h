// Prints results.
#pragma once

#include <string>

#include "messages.h"
#include "options.h"

namespace ud_perf {

struct Outcome {
    const Plan& plan;
    Step step;
    std::string datapath;
    std::string device;
    std::size_t max_message = 0;  ///< Larger ones go by am_large().
    Summary client;
    Summary server;
};

class Report {
  public:
    Report(Format format, bool stats) : format_{format}, stats_{stats} {}

    /// Prints one row, after the heading if it is the first.
    void print(const Outcome& outcome);

  private:
    Format format_;
    bool stats_;
    bool first_ = true;
};

}  // namespace ud_perf
