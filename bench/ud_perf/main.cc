// Starts a server, a client, or with -l both.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "cpu.h"
#include "failure.h"
#include "session.h"

namespace ud_perf {
namespace {

using namespace std::chrono_literals;

uct_ud::Config read_config(const Options& options) {
    for (const std::string& warning : require(uct_ud::find_unknown_variables())) {
        fmt::print(stderr, "ud_perf: warning: {}\n", warning);
    }
    uct_ud::Config config;
    require(config.read_environment());
    if (!options.datapath.empty()) require(config.set("datapath", options.datapath));
    if (!options.devices.empty()) config.device = options.devices.front();
    return config;
}

void run_one_side(const Options& options, const uct_ud::Config& config) {
    if (!options.cpus.empty()) pin_to_cpu(options.cpus.front());
    Node node{config};
    const Role role = options.host.empty() ? Role::kServer : Role::kClient;
    Control control = role == Role::kServer ? Control::accept(options.port)
                                            : Control::connect(options.host, options.port);
    run_session(node, control, options, role);
}

/// The client's and the server's: those of -c, then the first others that we may use.
std::vector<unsigned> choose_local_cpus(const Options& options) {
    std::vector<unsigned> cpus = options.cpus;
    for (const unsigned cpu : allowed_cpus()) {
        if (cpus.size() < 2 && std::ranges::count(cpus, cpu) == 0) cpus.push_back(cpu);
    }
    return cpus;
}

/// Prints nothing: the client reports for both.
int run_local_server(const Options& options, uct_ud::Config config, Control control) {
    try {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        static_cast<void>(std::signal(SIGINT, SIG_IGN));
        if (const auto cpus = choose_local_cpus(options); !cpus.empty()) pin_to_cpu(cpus.back());
        if (!options.devices.empty()) config.device = options.devices.back();
        Node node{config};
        run_session(node, control, options, Role::kServer);
        return EXIT_SUCCESS;
    } catch (const std::exception& error) {
        control.send_failure(describe_failure(error));
        return EXIT_FAILURE;
    }
}

/// Returns the wait status. A server that is still there after `patience` is killed.
int reap(pid_t server, Clock::duration patience) {
    const auto start = Clock::now();
    int status = 0;
    while (waitpid(server, &status, WNOHANG) == 0) {
        if (Clock::now() - start > patience) kill(server, SIGKILL);
        std::this_thread::sleep_for(1ms);
    }
    return status;
}

void run_local_client(const Options& options, const uct_ud::Config& config, Control control) {
    if (const auto cpus = choose_local_cpus(options); !cpus.empty()) pin_to_cpu(cpus.front());
    Node node{config};
    run_session(node, control, options, Role::kClient);
}

int run_both_sides(const Options& options, const uct_ud::Config& config) {
    std::optional ends = Control::pair();
    const pid_t server = fork();
    if (server < 0) fail("cannot start the server process");
    Control control = std::move(server == 0 ? ends->second : ends->first);
    ends.reset();
    if (server == 0) return run_local_server(options, config, std::move(control));
    try {
        run_local_client(options, config, std::move(control));
    } catch (...) {
        reap(server, 2s);
        throw;
    }
    const int status = reap(server, 60s);
    if (WIFSIGNALED(status)) fail("the server process died of signal {}", WTERMSIG(status));
    if (status != 0) fail("the server process exited with status {}", WEXITSTATUS(status));
    return EXIT_SUCCESS;
}

int run(int argc, const char* const* argv) {
    const auto parsed = parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    const auto& options = std::get<Options>(parsed);
    const uct_ud::Config config = read_config(options);
    catch_interrupts();
    if (options.local) return run_both_sides(options, config);
    run_one_side(options, config);
    return EXIT_SUCCESS;
}

}  // namespace
}  // namespace ud_perf

int main(int argc, char** argv) {
    try {
        return ud_perf::run(argc, argv);
    } catch (const std::exception& error) {
        static_cast<void>(std::fprintf(stderr, "ud_perf: %s\n", ud_perf::describe_failure(error)));
        const auto* interrupt = dynamic_cast<const ud_perf::Interrupted*>(&error);
        return interrupt != nullptr ? 128 + interrupt->signal : EXIT_FAILURE;
    }
}
