// What thousands of stalled peers cost a healthy one.
#include <stdexcept>

#include "experiments.h"
#include "sim/network.h"

namespace uct_ud::sim {
namespace {

constexpr std::size_t kStalledOfEachKind = 10'000;
constexpr HandlerId kCounted = 1;
constexpr HandlerId kEchoed = 2;
constexpr HandlerId kKept = 3;

/// A hub and its healthy peer, 4 us apart at 100 Gb/s, and one host for each kind of stalled peer.
class Star {
  public:
    Star() {
        const auto echo = [](void*, Message& message) {
            static_cast<void>(message.endpoint().am_short(kCounted, {}));
        };
        const auto count = [](void* received, Message&) { ++*static_cast<std::size_t*>(received); };
        const auto keep = [](void*, Message& message) { static_cast<void>(message.keep()); };
        for (std::size_t i = 0; i < net_.host_count(); ++i) {
            net_.host(i).iface().set_handler(kCounted, count, &received_);
            net_.host(i).iface().set_handler(kEchoed, echo, nullptr);
            net_.host(i).iface().set_handler(kKept, keep, nullptr);
        }
        out_ = connect(hub_, healthy_, 1).front();
        net_.run_for(kMillisecond);
        in_ = connect(healthy_, hub_, 1).front();
    }

    /// They stop in mid-stream, keep our messages, died before we connected, or have us keep
    /// theirs.
    void add_stalled_peers() {
        const auto stopping = connect(hub_, stopped_, kStalledOfEachKind);
        const auto keeping = connect(hub_, keeper_, kStalledOfEachKind);
        const auto kept = connect(flooder_, hub_, kStalledOfEachKind);
        net_.run_for(100 * kMillisecond);
        const Address address = dead_.iface().address();
        dead_.kill();
        stopped_.pause();
        overload(stopping, 1);
        overload(keeping, 2);
        overload(kept, 2);
        overload(connect(hub_, address, kStalledOfEachKind), 1);
        net_.run_for(kSecond);
    }

    [[nodiscard]] IfaceStats hub_stats() { return hub_.iface().stats(); }

    /// The worst of a hundred, in microseconds.
    double round_trip() {
        Nanos worst = 0;
        for (int i = 0; i < 100; ++i) {
            net_.run_for(kMillisecond);
            const Nanos start = net_.now();
            if (out_->am_short(kEchoed, {}) != Status::kOk) throw std::runtime_error{out_->dump()};
            await(received_ + 1);
            worst = std::max(worst, net_.now() - start);
        }
        return static_cast<double>(worst) / kMicrosecond;
    }

    /// In Gb/s.
    double stream(bool outward) {
        constexpr std::size_t kMessages = 50'000;
        Endpoint& endpoint = outward ? *out_ : *in_;
        Host& sender = outward ? hub_ : healthy_;
        const Nanos start = net_.now();
        std::size_t sent = 0;
        sender.set_loop([&] {
            while (sent < kMessages && endpoint.am_short(kCounted, payload_) == Status::kOk) ++sent;
        });
        await(received_ + kMessages);
        sender.set_loop({});
        return 8.0 * kMessages * kStreamBytes / static_cast<double>(net_.now() - start);
    }

  private:
    static constexpr std::size_t kStreamBytes = 4000;

    static std::vector<Endpoint*> connect(Host& from, const Address& to, std::size_t count) {
        std::vector<Endpoint*> endpoints;
        while (endpoints.size() < count) {
            const auto endpoint = from.iface().connect(to);
            if (!endpoint) throw std::runtime_error{endpoint.error().message()};
            endpoints.push_back(*endpoint);
        }
        return endpoints;
    }
    static std::vector<Endpoint*> connect(Host& from, Host& to, std::size_t count) {
        return connect(from, to.iface().address(), count);
    }

    /// Fills each window `rounds` times. Together that is more than the settings allow.
    void overload(const std::vector<Endpoint*>& endpoints, int rounds) {
        for (; rounds > 0; --rounds) {
            for (Endpoint* endpoint : endpoints) {
                const auto bytes = std::span{payload_}.first(500);
                while (endpoint->am_short(kKept, bytes) == Status::kOk) continue;
                net_.run_for(2 * kMicrosecond);
            }
        }
    }

    void await(std::size_t count) {
        if (!net_.run_until([&] { return received_ == count; }, kSecond)) {
            throw std::runtime_error{"the healthy peer is stalled:\n" + out_->dump()};
        }
    }

    Host& add() {
        return net_.add_host(
            {.device = {.check_bytes = false}, .link = {.gigabits = 100}, .validates = false});
    }

    std::array<std::byte, kStreamBytes> payload_{};
    std::size_t received_ = 0;
    Network net_;
    Host& hub_ = add();
    Host& healthy_ = add();
    Host& stopped_ = add();
    Host& keeper_ = add();
    Host& dead_ = add();
    Host& flooder_ = add();
    Endpoint* out_ = nullptr;
    Endpoint* in_ = nullptr;
};

}  // namespace

void measure_isolation(Scoreboard& board) {
    Scoreboard::heading("A healthy peer beside 10,000 stalled ones of each of four kinds");
    Star alone;
    Star crowded;
    crowded.add_stalled_peers();
    board.at_most("worst round trip, over that alone", crowded.round_trip() / alone.round_trip(),
                  2);
    board.at_least("stream to it, % of that alone", 100 * crowded.stream(true) / alone.stream(true),
                   90);
    board.at_least("stream from it, % of that alone",
                   100 * crowded.stream(false) / alone.stream(false), 90);
    const IfaceStats stats = crowded.hub_stats();
    board.at_least("stalled peers that are still there",
                   static_cast<double>(stats.endpoints - 1 - stats.endpoint_failures),
                   4 * kStalledOfEachKind);
    board.at_most("unacknowledged packets on the heap, MiB",
                  static_cast<double>(stats.tx_overflow_bytes) / (1 << 20), 256);
}

}  // namespace uct_ud::sim
