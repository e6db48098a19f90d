// The whole library, sender and receiver in one thread. An item is a message or an idle call.
#include <optional>

#include "items.h"
#include "memory_link.h"
#include "uct_ud/iface/environment.h"

namespace uct_ud::micro {
namespace {

/// Two connected interfaces.
class Pair {
  public:
    explicit Pair(benchmark::State& state) : state_{state} {
        if (const Error error = connect()) state.SkipWithError(error.message());
    }

    void poll() const {
        second->progress();
        first->progress();
    }
    void send(Endpoint& endpoint, std::span<const std::byte> message) {
        while (endpoint.am_short(0, message) == Status::kNoResource) poll();
        ++sent_;
    }
    void send(Endpoint& endpoint, std::span<const std::span<const std::byte>> pieces) {
        while (endpoint.am_short_iov(0, pieces) == Status::kNoResource) poll();
        ++sent_;
    }
    /// Waits for every message sent so far, unless the connection fails.
    void deliver(Iface& receiver) {
        receiver.progress();
        while (received < sent_ && !is_error(forward->status())) poll();
    }
    void report(std::int64_t per_iteration) { report_items(state_, received, per_iteration); }

    PacketRing to_first;
    PacketRing to_second;
    Iface::Ptr first;
    Iface::Ptr second;
    Endpoint* forward = nullptr;
    Endpoint* backward = nullptr;
    std::int64_t received = 0;

  private:
    Error open(Iface::Ptr& iface, std::unique_ptr<Datapath> link) {
        // Lingering would be in vain: nobody polls the other end meanwhile.
        auto opened = open_iface({.linger = {}}, {.datapath = std::move(link)});
        if (!opened) return opened.error();
        iface = *std::move(opened);
        iface->set_handler(
            0, [](void* pair, Message&) { ++static_cast<Pair*>(pair)->received; }, this);
        return {};
    }

    Error connect() {
        if (Error error = open(first, std::make_unique<MemoryLink>(1, to_first, to_second))) {
            return error;
        }
        if (Error error = open(second, std::make_unique<MemoryLink>(2, to_second, to_first))) {
            return error;
        }
        const auto ours = first->connect(second->address());
        const auto theirs = second->connect(first->address());
        if (!ours || !theirs) return (ours ? theirs : ours).error();
        forward = *ours;
        backward = *theirs;
        while (!forward->connected() && !is_error(forward->status())) poll();
        return forward->error();
    }

    benchmark::State& state_;
    std::int64_t sent_ = 0;
};

void poll_idle(benchmark::State& state) {
    const Pair pair{state};
    for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(pair.first->progress());
}
BENCHMARK(poll_idle);

void send_poll_ping_pong(benchmark::State& state) {
    Pair pair{state};
    const std::array<std::byte, 8> message{};
    for ([[maybe_unused]] auto iteration : state) {
        pair.send(*pair.forward, message);
        pair.deliver(*pair.second);
        pair.send(*pair.backward, message);
        pair.deliver(*pair.first);
    }
    pair.report(2);
}
BENCHMARK(send_poll_ping_pong);

void send_poll_stream(benchmark::State& state) {
    Pair pair{state};
    const std::vector<std::byte> message(static_cast<std::size_t>(state.range(0)));
    const bool batched = state.range(1) != 0;
    const std::int64_t group = batched ? state.range(1) : PacketRing::kPollBatch;
    for ([[maybe_unused]] auto iteration : state) {
        std::optional<Batch> batch;
        if (batched) batch.emplace(*pair.first);
        for (std::int64_t i = 0; i < group; ++i) pair.send(*pair.forward, message);
        batch.reset();
        pair.first->progress();
        pair.deliver(*pair.second);
    }
    pair.report(group);
}
BENCHMARK(send_poll_stream)
    ->ArgNames({"bytes", "batch"})
    ->Args({8, 0})
    ->Args({8, 64})
    ->Args({64, 0})
    ->Args({256, 0})
    ->Args({4000, 0});

// An 8-byte header and the rest, as MPI sends them.
void send_poll_stream_iov(benchmark::State& state) {
    Pair pair{state};
    const std::vector<std::byte> message(static_cast<std::size_t>(state.range(0)));
    const std::array pieces{std::span{message}.first(8), std::span{message}.subspan(8)};
    for ([[maybe_unused]] auto iteration : state) {
        for (auto left = PacketRing::kPollBatch; left > 0; --left) pair.send(*pair.forward, pieces);
        pair.first->progress();
        pair.deliver(*pair.second);
    }
    pair.report(PacketRing::kPollBatch);
}
BENCHMARK(send_poll_stream_iov)->ArgName("bytes")->Arg(8)->Arg(64)->Arg(256);

}  // namespace
}  // namespace uct_ud::micro
