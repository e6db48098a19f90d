// ud_stat_cost: how long ud_stat takes for many endpoints, and how long it pauses their job.
#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <future>

#include <CLI/CLI.hpp>

#include "uct_ud/uct_ud.h"

namespace {

using namespace uct_ud;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

template <class Value>
Value value_of(Result<Value> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

// Without a thread, an interface is not listed.
Iface::Ptr open_loopback(bool is_listed) {
    return value_of(Iface::open({.datapath = DatapathKind::kUdp,
                                 .device = "127.0.0.1",
                                 .keepalive = {},
                                 .idle_timeout = {},
                                 .linger = {},
                                 .background_progress = is_listed}));
}

void connect(Iface& client, Iface& server, std::size_t count) {
    std::size_t received = 0;
    auto on_message = [&](Message& /*message*/) { ++received; };
    server.set_handler(0, on_message);
    const Address address = server.address();
    for (std::size_t sent = 0; sent < count; ++sent) {
        Endpoint* const endpoint = value_of(client.connect(address));
        if (endpoint->am_short(0, {}) != Status::kOk) throw std::runtime_error{"a send has failed"};
        while (received <= sent && endpoint->status() == Status::kOk)
            client.progress(), server.progress();
    }
    server.set_handler(0, nullptr, nullptr);
}

// The job spins in progress() meanwhile.
void measure(Iface& job, const std::string& name, const std::string& command) {
    const Clock::time_point start = Clock::now();
    auto status = std::async(std::launch::async, [&] { return std::system(command.c_str()); });
    Milliseconds longest{};
    for (auto last = Clock::now(); status.wait_until(start) != std::future_status::ready;) {
        for (int call = 0; call < 1000; ++call) {
            job.progress();
            const auto before = std::exchange(last, Clock::now());
            longest = std::max<Milliseconds>(longest, last - before);
        }
    }
    const Milliseconds all = Clock::now() - start;
    if (status.get() != 0) throw std::runtime_error{"this has failed: " + command};
    fmt::print("{:<16}{:>6.0f} ms, longest pause {:5.2f} ms\n", name, all.count(), longest.count());
}

}  // namespace

int main(int argc, char** argv) try {
    CLI::App app{"Times ud_stat on an interface that spins, and the pauses of that interface.",
                 "ud_stat_cost"};
    std::size_t endpoints = 100'000;
    unsigned rounds = 5;
    app.add_option("-e,--endpoints", endpoints)
        ->check(CLI::Range(1, 1 << 20))
        ->capture_default_str();
    app.add_option("-r,--rounds", rounds)->capture_default_str();
    CLI11_PARSE(app, argc, argv);

    const Iface::Ptr client = open_loopback(false);
    const Iface::Ptr server = open_loopback(true);
    connect(*client, *server, endpoints);
    const std::string ud_stat = fmt::format("'{}' -p {}", UD_STAT, getpid());
    const std::string is_whole = fmt::format(" | wc -l | xargs test {} -lt", endpoints);
    const std::string as_table = ud_stat + is_whole;
    const std::string as_json = ud_stat + " --json" + is_whole;
    for (unsigned round = 0; round < rounds; ++round) {
        measure(*server, "nothing", "sleep 1");
        measure(*server, "ud_stat", as_table);
        measure(*server, "ud_stat --json", as_json);
    }
    return 0;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "ud_stat_cost: %s\n", failure.what());
    return 1;
}
