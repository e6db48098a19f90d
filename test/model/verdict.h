// How a run that has gone wrong is reported, be it by the model, a sanitizer, a crash or a hang.
#pragma once

#include <fmt/core.h>

#include <string>

namespace uct_ud::sim {
class Network;
}

namespace uct_ud::model {

/// Prints `breach` and aborts.
[[noreturn]] void fail(const std::string& breach);

/// From now on, a run that dies or hangs is repeated with --trace, and the program exits with 1.
/// With `tracing`, this is that repetition: it prints its trace instead.
void report_failures(const char* program, bool tracing);
/// A run starts. `flag` and `value` on the command line would select it alone.
void begin_run(const char* flag, const std::string& value);

[[nodiscard]] bool is_tracing();
/// The network whose trace to print. Null, when that ends, prints it.
void set_traced(sim::Network* network);

}  // namespace uct_ud::model
