#include "fabric_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <stdexcept>

#include "sim/network.h"

namespace uct_ud::sim {
namespace {

constexpr HandlerId kBulkId = 1;
constexpr HandlerId kRequestId = 2;
constexpr HandlerId kReplyId = 3;
constexpr std::size_t kCallBytes = 512;
/// Every message is received into one buffer, over and over, which stays in the cache.
constexpr std::size_t kSinkBytes = 64 << 10;
constexpr Nanos kCoolingTime = 300 * kMillisecond;

template <class T>
T or_throw(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message()};
    return *std::move(result);
}

template <class T>
T percentile(std::vector<T> values, std::size_t percent) {
    std::ranges::sort(values);
    return values.empty() ? T{} : values[values.size() * percent / 100];
}

LinkOptions link_of(const FabricSettings& settings) {
    return {.gigabits = settings.gbps,
            .delay = settings.hop_ns,
            .buffer_bytes = settings.buffer_kib << 10U,
            .ecn_low_bytes = settings.ecn_low_kib << 10U,
            .ecn_high_bytes = settings.ecn_high_kib << 10U,
            .favours_small = settings.priority};
}

/// No two clocks have the same origin.
HostOptions host_of(const FabricSettings& settings, Random& random) {
    Config config;
    if (const Error error = config.read_environment()) throw std::runtime_error{error.message()};
    return {.config = config,
            .device = {.max_inline = config.max_inline,
                       .rx_spares = config.rx_spare_buffers,
                       .paths = settings.labels,
                       .completion_delay = settings.completion_ns,
                       .completes_after_wire = true,
                       .has_small_queue = settings.small_queue,
                       .rotated_labels = settings.routing == Routing::kHost ? settings.paths : 1,
                       .refresh_changes_label = settings.rehash,
                       .check_bytes = false},
            .link = link_of(settings),
            .poll_jitter = settings.jitter_ns,
            .clock_origin = random.below<std::uint64_t>(1000 * kSecond),
            .clock_drift = (2 * random.unit() - 1) * settings.drift_ppm * 1e-6};
}

class FabricRun {
  public:
    explicit FabricRun(const FabricPlan& plan);
    FabricResult run();

  private:
    struct Node {
        FabricRun& run;
        Host& host;
        MemoryRegion* region = nullptr;
        std::vector<Endpoint*> peers;
        /// Each is tried after every progress call, until it is not refused.
        std::deque<std::function<Status()>> sends;
    };
    struct Transfer : Completion {
        Node& node;
        Endpoint& endpoint;
        std::uint32_t step = 0;
    };

    void add_node();
    void connect(std::size_t from, std::size_t to);
    void connect_all();
    void begin();

    static void try_sends(Node& node);
    void send_bulk(Node& node, std::size_t to, std::uint32_t step);
    void on_sent(const Transfer& transfer);
    void on_offer(Node& node, Message& header, Offer& offer);
    static void send_small(Node& node, Endpoint& peer, HandlerId id, Nanos began);
    void plan_call(Node& node, double intervals);

    [[nodiscard]] bool is_incast() const { return settings_.load == Load::kIncast; }
    /// In an incast, those that send no bulk call its victim. Otherwise all call all.
    [[nodiscard]] bool makes_calls(std::size_t host) const;
    [[nodiscard]] double total(std::uint64_t IfaceStats::* counter);
    [[nodiscard]] double total_acks();

    const FabricPlan& plan_;
    const FabricSettings& settings_ = plan_.settings();
    std::vector<std::byte> source_ = std::vector<std::byte>(plan_.message_bytes());
    std::vector<std::byte> sink_ = std::vector<std::byte>(kSinkBytes);
    std::vector<std::span<std::byte>> sink_pieces_{plan_.message_bytes() / kSinkBytes + 1, sink_};
    std::deque<Node> nodes_;
    std::deque<Transfer> transfers_;

    Nanos start_ = 0;
    std::vector<Nanos> finish_times_;
    std::vector<std::uint64_t> last_windows_;
    std::size_t failed_ = 0;
    std::size_t calls_ = 0;
    std::vector<Nanos> call_times_;

    Network net_{settings_.seed};  ///< Last, as its end runs completions.
    Cable& faulty_cable_;
};

FabricRun::FabricRun(const FabricPlan& plan)
    : plan_{plan},
      faulty_cable_{net_.add_leaf_spine({.leaves = settings_.leaves,
                                         .hosts_per_leaf = settings_.per_leaf,
                                         .spines = settings_.spines,
                                         .cable = link_of(settings_),
                                         .sprays = settings_.routing == Routing::kSpray})
                        .cable(0, 0)} {
    if (settings_.fault == CableFault::kSlow) {
        faulty_cable_.set_gigabits(FabricPlan::kSlowRate * settings_.gbps);
    }
    while (nodes_.size() < plan.hosts()) add_node();
}

void FabricRun::add_node() {
    Host& host = net_.add_host(host_of(settings_, net_.random()));
    Iface& iface = host.iface();
    Node& node = nodes_.emplace_back(*this, host, or_throw(iface.register_memory(source_)));
    node.peers.resize(plan_.hosts());
    host.set_loop([&node] { try_sends(node); });
    const auto offer_handler = [](void* arg, Message& header, Offer& offer) {
        Node& self = *static_cast<Node*>(arg);
        self.run.on_offer(self, header, offer);
    };
    const auto request_handler = [](void* arg, Message& request) {
        send_small(*static_cast<Node*>(arg), request.endpoint(), kReplyId,
                   wire::load<Nanos>(request.data().data()));
    };
    const auto reply_handler = [](void* arg, Message& reply) {
        FabricRun& self = *static_cast<FabricRun*>(arg);
        self.call_times_.push_back(self.net_.now() - wire::load<Nanos>(reply.data().data()));
    };
    iface.set_offer_handler(kBulkId, offer_handler, &node);
    iface.set_handler(kRequestId, request_handler, &node);
    iface.set_handler(kReplyId, reply_handler, this);
}

// One at a time, so that each handshake sees an empty path.
void FabricRun::connect(std::size_t from, std::size_t to) {
    Endpoint*& endpoint = nodes_[from].peers[to];
    if (from == to || endpoint != nullptr) return;
    endpoint = or_throw(nodes_[from].host.iface().connect(nodes_[to].host.iface().address()));
    net_.run_for(20 * settings_.hop_ns);
}

void FabricRun::connect_all() {
    for (const auto& [from, to] : plan_.flows()) connect(from, to);
    for (std::size_t from = 0; from < nodes_.size(); ++from) {
        if (!makes_calls(from)) continue;
        for (std::size_t to = 0; to < (is_incast() ? 1 : nodes_.size()); ++to) connect(from, to);
    }
    net_.run_for(kCoolingTime);
}

bool FabricRun::makes_calls(std::size_t host) const {
    return settings_.rpc > 0 &&
           (!is_incast() || (host > 0 && host < nodes_.size() - settings_.senders));
}

void FabricRun::begin() {
    start_ = net_.now();
    net_.after(std::llround(plan_.fault_time()),
               [this] { faulty_cable_.loss = plan_.cable_loss(); });
    for (const auto& [from, to] : plan_.flows()) send_bulk(nodes_[from], to, 0);
    for (Node& node : nodes_) {
        if (makes_calls(node.host.index())) plan_call(node, net_.random().unit());
    }
}

void FabricRun::try_sends(Node& node) {
    std::erase_if(node.sends, [](const auto& send) { return send() != Status::kNoResource; });
}

void FabricRun::send_bulk(Node& node, std::size_t to, std::uint32_t step) {
    const Completion completion{[](Completion& self) {
        const auto& sent = static_cast<Transfer&>(self);
        sent.node.run.on_sent(sent);
    }};
    Transfer& transfer = transfers_.emplace_back(completion, node, *node.peers[to], step);
    node.sends.emplace_back([this, &transfer] {
        const Status status =
            transfer.endpoint.am_large(kBulkId, std::as_bytes(std::span{&transfer.step, 1}),
                                       {source_, transfer.node.region}, &transfer);
        if (is_error(status)) {
            transfer.status = status;
            on_sent(transfer);
        }
        return status;
    });
}

void FabricRun::on_sent(const Transfer& transfer) {
    failed_ += transfer.status != Status::kOk ? 1U : 0U;
    finish_times_.push_back(net_.now() - start_);
    last_windows_.push_back(transfer.endpoint.stats().window);
}

void FabricRun::on_offer(Node& node, Message& header, Offer& offer) {
    const Completion completion{[](Completion& self) {
        const auto& received = static_cast<Transfer&>(self);
        FabricRun& run = received.node.run;
        if (received.step + 1 == run.plan_.steps()) return;
        run.send_bulk(received.node, run.plan_.next_of(received.node.host.index()),
                      received.step + 1);
    }};
    Transfer& transfer = transfers_.emplace_back(completion, node, header.endpoint(),
                                                 wire::load<std::uint32_t>(header.data().data()));
    std::ignore = offer.accept_iov(sink_pieces_, transfer);  // a refusal fails at the sender
}

void FabricRun::send_small(Node& node, Endpoint& peer, HandlerId id, Nanos began) {
    node.sends.emplace_back([&peer, id, began] {
        std::array<std::byte, kCallBytes> body{};
        wire::store(body.data(), began);
        return peer.am_short(id, body);
    });
}

// Calls come at random times, for as long as there is bulk.
void FabricRun::plan_call(Node& node, double intervals) {
    const Nanos delay = 1 + static_cast<Nanos>(intervals * settings_.rpc * kMicrosecond);
    net_.after(delay, node.host, [this, &node] {
        if (finish_times_.size() == plan_.messages()) return;
        Random& random = net_.random();
        const std::size_t other = node.host.index() + 1 + random.below(nodes_.size() - 1);
        ++calls_;
        send_small(node, *node.peers[is_incast() ? 0 : other % nodes_.size()], kRequestId,
                   net_.now());
        plan_call(node, -std::log(1 - random.unit()));
    });
}

double FabricRun::total(std::uint64_t IfaceStats::* counter) {
    std::uint64_t sum = 0;
    for (const Node& node : nodes_) sum += node.host.iface().stats().*counter;
    return static_cast<double>(sum);
}

double FabricRun::total_acks() {
    return total(&IfaceStats::acks_sent) + total(&IfaceStats::probes_sent);
}

FabricResult FabricRun::run() {
    connect_all();
    const double acks_before = total_acks();
    begin();
    net_.run_until(
        [this] { return finish_times_.size() == plan_.messages() && call_times_.size() == calls_; },
        std::llround(settings_.limit_s * kSecond));
    if (!net_.violations().empty()) throw std::runtime_error{net_.violations().front()};

    const Nanos elapsed = net_.now() - start_;
    const std::size_t unfinished = plan_.messages() - finish_times_.size();
    const auto packets = static_cast<double>(plan_.messages() * plan_.packets_per_message());
    const NetworkCounters& counters = net_.counters();
    call_times_.resize(calls_, elapsed);  // those that were never answered
    return {
        .bound = plan_.bound(),
        .time = static_cast<double>(unfinished > 0 ? elapsed : finish_times_.back()),
        .median = static_cast<double>(percentile(finish_times_, 50)),
        .failed = failed_ + unfinished,
        .resent = total(&IfaceStats::resends) / packets,
        .needless = total(&IfaceStats::false_resends) / packets,
        .overflowed =
            static_cast<double>(counters.lost_in_switch + counters.lost_in_receive_queue) / packets,
        .early = total(&IfaceStats::out_of_order) / packets,
        .acks = (total_acks() - acks_before) / packets,
        .swallowed = counters.lost_on_cable,
        .window = percentile(last_windows_, 50),
        .longest_queue_bytes = counters.longest_queue_bytes,
        .calls = calls_,
        .median_call = percentile(call_times_, 50),
        .slow_call = percentile(call_times_, 99)};
}

}  // namespace

std::string FabricResult::to_string() const {
    std::string line = fmt::format(
        "ratio {:.3f} us {:.1f} bound {:.1f} median {:.2f} failed {} resent% {:.2f} "
        "needless% {:.2f} overflow% {:.2f} swallowed {} early% {:.0f} acks/pkt {:.2f} window {} "
        "queue_kib {:.0f}",
        ratio(), time / kMicrosecond, bound / kMicrosecond, median / bound, failed, 100 * resent,
        100 * needless, 100 * overflowed, swallowed, 100 * early, acks, window,
        static_cast<double>(longest_queue_bytes) / 1024);
    if (calls > 0) {
        line += fmt::format(" calls {} p50_us {:.1f} p99_us {:.1f}", calls,
                            static_cast<double>(median_call) / kMicrosecond,
                            static_cast<double>(slow_call) / kMicrosecond);
    }
    return line;
}

FabricResult run_fabric(const FabricPlan& plan) { return FabricRun{plan}.run(); }

}  // namespace uct_ud::sim
