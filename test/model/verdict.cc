#include "model/verdict.h"

#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "sim/network.h"

// NOLINTBEGIN(readability-identifier-naming): the sanitizers' names
// A report becomes SIGABRT. Short stacks and a small quarantine halve the cost of a run.
extern "C" const char* __asan_default_options() {
    return "abort_on_error=1:malloc_context_size=2:quarantine_size_mb=8";
}
extern "C" const char* __ubsan_default_options() { return "abort_on_error=1:print_stacktrace=1"; }
// NOLINTEND(readability-identifier-naming)

namespace uct_ud::model {
namespace {

constexpr int kLongestRunSeconds = 20;  // of processor time, so that load does not matter
constexpr std::size_t kTraceLines = 2000;

struct CurrentRun {
    const char* program = nullptr;
    const char* flag = nullptr;
    std::string value;
    bool tracing = false;
    sim::Network* network = nullptr;
    std::string breach;
} run;

void print_trace() {
    if (run.network != nullptr) std::fputs(run.network->trace().c_str(), stdout);
    std::fflush(stdout);
}

// Not async-signal-safe, but the process is lost anyway, and the alarm ends a deadlock.
void on_death(int signal) {
    alarm(50 * kLongestRunSeconds);
    if (run.tracing) {
        print_trace();
    } else if (run.flag != nullptr) {
        const pid_t child = fork();
        if (child == 0) {
            execl("/proc/self/exe", run.program, run.flag, run.value.c_str(), "--trace", nullptr);
            _exit(1);
        }
        int status = 0;
        if (child > 0 && waitpid(child, &status, 0) == child && status != 0) _exit(1);
        std::fputs("the failure did not repeat\n", stderr);
    }
    const char* death = signal == SIGVTALRM ? "the run hangs" : "the run crashed";
    std::fprintf(stderr, "FAILED with %s %s: %s\n", run.flag != nullptr ? run.flag : "no run",
                 run.value.c_str(), run.breach.empty() ? death : run.breach.c_str());
    _exit(1);
}

}  // namespace

void fail(const std::string& breach) {
    run.breach = breach;
    if (run.program == nullptr) std::fprintf(stderr, "FAILED: %s\n", breach.c_str());
    std::abort();
}

void report_failures(const char* program, bool tracing) {
    run.program = program;
    run.tracing = tracing;
    struct sigaction action{};
    action.sa_handler = on_death;
    action.sa_flags = SA_NODEFER;
    for (const int signal : {SIGABRT, SIGVTALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
        struct sigaction old{};
        sigaction(signal, nullptr, &old);
        if (old.sa_handler == SIG_DFL) sigaction(signal, &action, nullptr);  // else a sanitizer's
    }
}

void begin_run(const char* flag, const std::string& value) {
    run.flag = flag;
    run.value = value;
    const itimerval limit{.it_value = {.tv_sec = kLongestRunSeconds}};
    setitimer(ITIMER_VIRTUAL, &limit, nullptr);
}

bool is_tracing() { return run.tracing; }

void set_traced(sim::Network* network) {
    if (!run.tracing) return;
    print_trace();
    run.network = network;
    if (network != nullptr) network->keep_trace(kTraceLines);
}

}  // namespace uct_ud::model
