// What 100,000 endpoints on one interface cost in memory and time.
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <limits>
#include <stdexcept>

#include "experiments.h"
#include "sim/network.h"

namespace uct_ud::sim {
namespace {

constexpr std::size_t kMany = 100'000;
constexpr HandlerId kHandler = 1;

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// What malloc has handed out, its own overhead included, and whatever was mapped behind its back.
double allocated_bytes() {
    std::size_t data_pages = 0;
    {
        std::ifstream statm{"/proc/self/statm"};
        for (int field = 0; field < 6; ++field) statm >> data_pages;
    }
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(data_pages * static_cast<std::size_t>(getpagesize()) -
                               heap.fordblks);
}

/// A server and a client, 10 us apart at 100 Gb/s.
class Crowd {
  public:
    Crowd() : server_{net_.add_host(options())}, client_{net_.add_host(options())} {
        server_.iface().set_handler(kHandler, *this);
    }

    Network& net() { return net_; }
    Host& server() { return server_; }
    Host& client() { return client_; }
    void operator()(Message& /*message*/) { ++received_; }

    /// Starts them all at once. Each carries one message, which proves it on both sides.
    void connect(std::size_t count) {
        const Address address = server_.iface().address();
        const std::size_t expected = received_ + count;
        std::vector<Endpoint*> endpoints;
        endpoints.reserve(count);
        for (std::size_t i = 0; i < count; ++i) {
            const auto endpoint = client_.iface().connect(address);
            if (!endpoint) throw std::runtime_error{endpoint.error().message()};
            endpoints.push_back(*endpoint);
        }
        std::size_t sent = 0;
        client_.set_loop([&] {
            while (sent < count && endpoints[sent]->connected() &&
                   endpoints[sent]->am_short(kHandler, {}) == Status::kOk) {
                ++sent;
            }
        });
        const bool done = net_.run_until([&] { return received_ == expected; }, 20 * kSecond);
        client_.set_loop({});
        if (!done) throw std::runtime_error{"the endpoints did not all connect"};
    }

    /// Each from an interface with a queue pair of its own, which then falls silent.
    void connect_distinct_peers(std::size_t count) {
        Config& config = client_.options().config;
        config.tx_buffers = config.rx_spare_buffers = 16;
        for (std::size_t i = 0; i < count; ++i) {
            ++client_.options().device.port;
            if (const Error error = client_.restart()) throw std::runtime_error{error.message()};
            connect(1);
            net_.run_for(20 * kMicrosecond);
        }
    }

    void fall_idle(std::size_t endpoints) {
        net_.run_for(2 * kSecond);
        if (server_.iface().stats().endpoints != endpoints) {
            throw std::runtime_error{"the server has the wrong number of endpoints"};
        }
    }

  private:
    static HostOptions options() {
        return {.link = {.gigabits = 100, .delay = 2500, .buffer_bytes = std::size_t{1} << 20U},
                .validates = false};
    }

    std::size_t received_ = 0;
    Network net_;
    Host& server_;
    Host& client_;
};

/// The memory of an interface is what its end gives back.
double bytes_freed_by_closing(Host& host) {
    const double before = allocated_bytes();
    host.kill();
    return before - allocated_bytes();
}

/// With a call every 100 ns of virtual time for a second, so that periodic work is counted.
double idle_nanos_per_call(Crowd& crowd, Host& host) {
    constexpr int kRounds = 1000;
    constexpr int kCalls = 10'000;
    crowd.server().pause();
    crowd.client().pause();
    Iface& iface = host.iface();
    const double start = processor_seconds();
    for (int round = 0; round < kRounds; ++round) {
        for (int call = 0; call < kCalls; ++call) iface.progress();
        crowd.net().run_for(kMillisecond);
    }
    return (processor_seconds() - start) * 1e9 / (kRounds * kCalls);
}

struct ConnectTime {
    double processor = std::numeric_limits<double>::max();
    double simulated = 0;

    void sample(std::size_t count) {
        // Otherwise the small run would find its pages mapped by the large one before it.
        malloc_trim(0);
        Crowd crowd;
        const double start = processor_seconds();
        crowd.connect(count);
        processor = std::min(processor, processor_seconds() - start);
        simulated = static_cast<double>(crowd.net().now()) / kSecond;
    }
};

}  // namespace

void measure_endpoint_memory(Scoreboard& board) {
    Scoreboard::heading("Bytes for each of 100,000 idle endpoints, beyond an interface with one");
    Crowd one;
    one.connect(1);
    one.fall_idle(1);
    const double server_base = bytes_freed_by_closing(one.server());
    const double client_base = bytes_freed_by_closing(one.client());
    const auto judge = [&board](const std::string& name, Host& host, double base) {
        const auto gauge = static_cast<double>(host.iface().stats().endpoint_bytes);
        board.at_most(name + ": by the allocator", (bytes_freed_by_closing(host) - base) / kMany,
                      256);
        board.at_most(name + ": by IfaceStats", gauge / kMany, 256);
    };

    Crowd one_peer;
    one_peer.connect(kMany);
    one_peer.fall_idle(kMany);
    judge("to one peer", one_peer.client(), client_base);
    judge("from one peer", one_peer.server(), server_base);

    Crowd many_peers;
    many_peers.connect_distinct_peers(kMany);
    many_peers.fall_idle(kMany);
    judge("from 100,000 peers", many_peers.server(), server_base);
}

void measure_idle_progress(Scoreboard& board, Timing timing) {
    Scoreboard::heading("An idle progress call on the simulated device: the best processor time");
    Crowd one;
    one.connect(1);
    one.fall_idle(1);
    Crowd many;
    many.connect(kMany);
    many.fall_idle(kMany);
    double with_one = std::numeric_limits<double>::max();
    double with_many = with_one;
    for (int repeat = 0; repeat < timing.repeats; ++repeat) {
        with_one = std::min(with_one, idle_nanos_per_call(one, one.server()));
        with_many = std::min(with_many, idle_nanos_per_call(many, many.server()));
    }
    board.at_most(
        fmt::format("100,000 endpoints over 1: {:.1f} over {:.1f} ns", with_many, with_one),
        with_many / with_one, 1.1 * timing.margin);
}

void measure_connecting(Scoreboard& board, Timing timing) {
    Scoreboard::heading(
        "Connecting all at once, with a message on each: both sides, the best time");
    ConnectTime few;
    ConnectTime many;
    for (int repeat = 0; repeat < timing.repeats; ++repeat) {
        few.sample(kMany / 10);
        many.sample(kMany);
    }
    board.at_most(fmt::format("100,000 over 10,000: {:.0f} over {:.0f} ms of processor time",
                              1000 * many.processor, 1000 * few.processor),
                  many.processor / few.processor, 12 * timing.margin);
    board.at_most("100,000: simulated time, ms", 1000 * many.simulated, 12);
    board.at_most("100,000 over 10,000: simulated time", many.simulated / few.simulated, 12);
}

}  // namespace uct_ud::sim
