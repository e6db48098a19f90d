#include "traffic.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <stdexcept>

namespace uct_ud::sim {
namespace {

constexpr HandlerId kHandler = 1;
constexpr Nanos kPatience = 600 * kSecond;

HostOptions host_on(const Path& path) {
    HostOptions options;
    options.device.check_bytes = false;
    options.link = {path.gigabits, path.round_trip / 4, path.buffer_bytes};
    return options;
}

/// Flows whose messages carry their flow's index and their own number.
class Traffic {
  public:
    struct Flow {
        Host* sender = nullptr;
        Endpoint* endpoint = nullptr;
        std::uint64_t index = 0;
        std::uint64_t sent = 0;
        std::uint64_t limit = 0;
        std::uint64_t delivered = 0;
    };

    explicit Traffic(std::uint64_t seed) : net_{seed} {}

    Network& net() { return net_; }
    [[nodiscard]] bool failed() const { return !failure_.empty(); }

    Host& add_host(const HostOptions& options) {
        Host& host = net_.add_host(options);
        host.iface().set_handler(kHandler, *this);
        host.iface().set_error_handler(
            [](void* self, Endpoint&, const Error& error) {
                static_cast<Traffic*>(self)->fail(error.message());
            },
            this);
        return host;
    }

    /// Returns once the handshake is over.
    Flow& connect(Host& sender, Host& receiver) {
        Flow& flow = flows_.emplace_back(Flow{.sender = &sender, .index = flows_.size()});
        const auto endpoint = sender.iface().connect(receiver.iface().address());
        if (!endpoint) throw std::runtime_error{endpoint.error().message()};
        flow.endpoint = *endpoint;
        wait([&] { return flow.endpoint->connected(); });
        return flow;
    }

    static void start(Flow& flow, std::uint64_t limit = std::numeric_limits<std::uint64_t>::max()) {
        flow.limit = limit;
        flow.sender->set_loop([&flow] {
            const auto pack = [&flow](std::span<std::byte> buffer) {
                wire::store(buffer.data(), flow.index);
                wire::store(buffer.data() + buffer.size() - 8, flow.sent);
                return buffer.size();
            };
            while (flow.sent < flow.limit &&
                   flow.endpoint->am_bcopy(kHandler, pack) == Status::kOk) {
                ++flow.sent;
            }
        });
    }

    void operator()(Message& message) {
        const std::span<const std::byte> data = message.data();
        Flow& flow = flows_.at(wire::load<std::uint64_t>(data.data()));
        if (wire::load<std::uint64_t>(data.data() + data.size() - 8) != flow.delivered++) {
            fail("a message arrived out of order");
        }
        message_size_ = data.size();
    }

    void wait(const std::function<bool()>& done) {
        if (!net_.run_until([&] { return failed() || done(); }, kPatience)) fail("stalled");
    }

    [[nodiscard]] std::vector<std::uint64_t> deliveries() const {
        std::vector<std::uint64_t> counts;
        counts.reserve(flows_.size());
        for (const Flow& flow : flows_) counts.push_back(flow.delivered);
        return counts;
    }

    /// Rates come from `counts` in `time`. The flows are drained first, so that every accepted
    /// message is accounted for.
    TrafficResult finish(const Path& path, const std::vector<std::uint64_t>& counts, Nanos time) {
        for (Flow& flow : flows_) flow.limit = 0;
        TrafficResult result;
        for (Flow& flow : flows_) {
            wait([&] {
                return flow.delivered == flow.sent && flow.endpoint->stats().unacknowledged == 0;
            });
            result.delivered += flow.delivered;
        }
        result.resent = net_.counters().sent_sequenced - result.delivered;
        result.lost = net_.counters().lost_sequenced;

        double sum = 0;
        double squares = 0;
        for (const std::uint64_t count : counts) {
            sum += static_cast<double>(count);
            squares += static_cast<double>(count) * static_cast<double>(count);
        }
        const auto flows = static_cast<double>(counts.size());
        const double bits_per_byte = 8 * sum / static_cast<double>(time);
        const std::size_t on_wire = message_size_ + wire::kHeaderSize + kWireOverhead;
        result.goodput_gigabits = bits_per_byte * static_cast<double>(message_size_);
        result.utilisation = bits_per_byte * static_cast<double>(on_wire) / path.gigabits;
        result.fairness = sum * sum / (flows * squares);
        result.least_share = static_cast<double>(std::ranges::min(counts)) * flows / sum;
        if (!net_.violations().empty()) fail(net_.violations().front());
        result.failure = failure_;
        return result;
    }

  private:
    void fail(const std::string& text) {
        if (!failed()) failure_ = text;
    }

    std::deque<Flow> flows_;
    std::size_t message_size_ = 0;
    std::string failure_;
    Network net_;
};

}  // namespace

TrafficResult run_stream(const Path& path, const Faults& faults, std::uint64_t messages,
                         std::uint64_t seed) {
    Traffic traffic{seed};
    Network& net = traffic.net();
    Host& sender = traffic.add_host(host_on(path));
    Host& receiver = traffic.add_host(host_on(path));
    net.faults() = faults;
    Traffic::Flow& flow = traffic.connect(sender, receiver);
    const Nanos start = net.now();
    Traffic::start(flow, messages);
    traffic.wait([&] { return flow.delivered == messages; });
    return traffic.finish(path, traffic.deliveries(), net.now() - start);
}

TrafficResult run_contest(const Contest& contest, std::uint64_t seed) {
    Traffic traffic{seed};
    Network& net = traffic.net();
    HostOptions receiving = host_on(contest.path);
    if (contest.separate_receivers) {
        receiving.behind =
            net.add_bottleneck({contest.path.gigabits, 0, contest.path.buffer_bytes});
    }
    std::vector<Traffic::Flow*> waiting;
    const auto start_waiting = [&waiting] {
        for (Traffic::Flow* flow : waiting) Traffic::start(*flow);
        waiting.clear();
    };
    Host* receiver = nullptr;
    for (std::size_t i = 0; i < contest.senders; ++i) {
        const bool is_last = i + 1 == contest.senders;
        if (is_last && contest.head_start > 0) {
            start_waiting();
            net.run_for(contest.head_start);
        }
        HostOptions sending = host_on(contest.path);
        if (is_last) sending.link.delay += contest.extra_delay / 2;
        if (i == 0 || contest.separate_receivers) receiver = &traffic.add_host(receiving);
        waiting.push_back(&traffic.connect(traffic.add_host(sending), *receiver));
    }
    start_waiting();
    net.run_for(contest.settling_time);

    const std::vector<std::uint64_t> before = traffic.deliveries();
    net.run_for(contest.duration);
    std::vector<std::uint64_t> counts = traffic.deliveries();
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] -= before[i];
    return traffic.finish(contest.path, counts, contest.duration);
}

}  // namespace uct_ud::sim
