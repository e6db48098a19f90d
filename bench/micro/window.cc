// The skb pool, the tx window and the processing of ACKs. An item is a packet.
#include <array>

#include "items.h"
#include "uct_ud/protocol/tx_window.h"

namespace uct_ud::micro {
namespace {

constexpr std::uint32_t kBuffers = 2048;

struct Sender {
    explicit Sender(benchmark::State& state) {
        if (const Error error = pool.allocate(kBuffers, 4096)) {
            state.SkipWithError(error.message());
        } else {
            pool.fill(0);
        }
    }

    Skb& post(bool read_late) {
        Skb& skb = pool.take();
        ledger.add_post(skb, read_late);
        return skb;
    }
    void fill_window(std::int64_t packets) {
        for (; packets > 0; --packets) window.push_sent(post(false));
        ledger.finish(ledger.unfinished());
    }

    SkbPool pool;
    SendLedger ledger{pool, PostNumber{}};
    TxWindow window{ledger, Psn{}};
    RttEstimator rtt{10 * kMicrosecond, 10 * kMicrosecond};
};

/// With `held`, the device has each buffer until a completion covers the whole group.
void pool_take_and_release(benchmark::State& state) {
    Sender sender{state};
    const bool held = state.range(0) != 0;
    std::array<Skb*, 64> group{};
    std::int64_t returned = 0;
    for ([[maybe_unused]] auto iteration : state) {
        const std::uint32_t before = sender.pool.returns();
        for (Skb*& skb : group) skb = &sender.post(held);
        benchmark::DoNotOptimize(group);
        for (Skb* skb : group) sender.ledger.release(*skb);
        sender.ledger.finish(group.size());
        returned += sender.pool.returns() - before;
    }
    report_items(state, returned, group.size());
}
BENCHMARK(pool_take_and_release)->ArgName("held")->Arg(0)->Arg(1);

/// The ACK rides on data.
void window_push_and_ack(benchmark::State& state) {
    Sender sender{state};
    std::int64_t acknowledged = 0;
    for ([[maybe_unused]] auto iteration : state) {
        sender.fill_window(state.range(0));
        benchmark::DoNotOptimize(sender);
        acknowledged += sender.window.on_ack(sender.window.next(), sender.ledger);
    }
    report_items(state, acknowledged, state.range(0));
}
BENCHMARK(window_push_and_ack)->ArgName("packets")->Arg(1)->Arg(64)->Arg(512);

/// A report with every `gap`-th packet missing, the resends, and the report that ends it all.
void ack_selective_recovery(benchmark::State& state) {
    constexpr std::uint32_t kPackets = 512;
    Sender sender{state};
    TxWindow& window = sender.window;
    const auto gap = static_cast<std::uint32_t>(state.range(0));
    wire::Report with_gaps;
    for (std::uint32_t i = 0; i < kPackets; ++i) {
        if (i % gap != 0) with_gaps.set_sacked(i);
    }
    const wire::Report complete{.flags = wire::Report::kHasEcho};
    Nanos now = 0;
    std::int64_t recovered = 0;
    for ([[maybe_unused]] auto iteration : state) {
        sender.fill_window(kPackets);
        std::uint32_t packets =
            window.on_report(window.acked(), with_gaps, now, sender.rtt).packets;
        window.detect_losses(now, sender.rtt);
        now += kMillisecond;
        window.detect_losses(now, sender.rtt);
        while (Skb* lost = window.next_to_post()) {
            sender.ledger.add_post(*lost, false);
            window.on_posted(*lost);
            ++packets;
        }
        window.on_report(window.next(), complete, now, sender.rtt);
        recovered += packets;
    }
    report_items(state, recovered, kPackets);
}
BENCHMARK(ack_selective_recovery)->ArgName("gap")->Arg(512)->Arg(16)->Arg(2);

void ack_write_and_parse(benchmark::State& state) {
    wire::Control ack{.header = {.type = wire::Type::kAck, .handler = wire::kVersion}};
    for (std::uint32_t i = 1; i < state.range(0); i += 2) ack.report.set_sacked(i);
    alignas(8) std::array<std::byte, wire::kMaxControlSize> packet{};
    std::int64_t parsed = 0;
    for ([[maybe_unused]] auto iteration : state) {
        const std::size_t size = wire::write_control(packet.data(), ack);
        wire::Control read;
        parsed += wire::read_control({packet.data(), size}, read) == wire::Parse::kOk ? 1 : 0;
        benchmark::DoNotOptimize(read);
    }
    report_items(state, parsed, 1);
}
BENCHMARK(ack_write_and_parse)->ArgName("sack_bits")->Arg(0)->Arg(512);

}  // namespace
}  // namespace uct_ud::micro
