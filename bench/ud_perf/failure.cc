#include "failure.h"

#include <csignal>
#include <new>

namespace ud_perf {
namespace {

volatile std::sig_atomic_t caught_signal = 0;

}  // namespace

const char* describe_failure(const std::exception& error) {
    const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    return no_memory ? "out of memory; lower -s, -O or --peers" : error.what();
}

void catch_interrupts() {
    struct sigaction action{};
    action.sa_handler = [](int number) { caught_signal = number; };
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

void throw_if_interrupted() {
    if (caught_signal != 0) throw Interrupted{caught_signal};
}

}  // namespace ud_perf
