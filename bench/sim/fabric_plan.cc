#include "fabric_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "common/hash_index.h"
#include "sim/link.h"
#include "sim/random.h"

namespace uct_ud::sim {
namespace {

// The bound does not follow the wire format, so a longer header would count against the library.
constexpr std::size_t kFabricMtu = 4096;
constexpr std::size_t kSegmentHeader = 24;
constexpr std::size_t kSegmentPayload = kFabricMtu - kSegmentHeader;
/// Of a packet that has kFabricMtu + kWireOverhead bytes on htsim's wire.
constexpr std::size_t kHtsimPayload = 4122;

/// The host that follows each on one random cycle through all.
std::vector<std::size_t> draw_cycle(std::size_t hosts, std::uint64_t seed) {
    Random random{mix(seed)};
    std::vector<std::size_t> order(hosts);
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t left = hosts; left > 1; --left) {
        std::swap(order[left - 1], order[random.below(left)]);
    }
    std::vector<std::size_t> next(hosts);
    for (std::size_t i = 0; i < hosts; ++i) next[order[i]] = order[(i + 1) % hosts];
    return next;
}

}  // namespace

FabricPlan::FabricPlan(const FabricSettings& settings) : settings_{settings} {
    if (hosts() < 2)
        throw std::invalid_argument{"there is only one host: raise leaves or per_leaf"};
    if (settings.load == Load::kIncast && settings.senders >= hosts()) {
        throw std::invalid_argument{"an incast needs a host that does not send: lower senders"};
    }
    if (settings.spines == 1 && cable_loss() == 1) {
        throw std::invalid_argument{"the dead cable is its leaf's only one: raise spines"};
    }
    if (settings.ecn_low_kib > settings.ecn_high_kib) {
        throw std::invalid_argument{"ecn_low_kib is above ecn_high_kib: swap them"};
    }
    next_ = draw_cycle(hosts(), settings.seed);
    for (std::size_t from = 0; from < hosts(); ++from) add_flows(from);
    add_up_loads();
}

void FabricPlan::add_flows(std::size_t from) {
    const std::size_t last = hosts() - 1;
    switch (settings_.load) {
        case Load::kRing:
            flows_.push_back({from, next_[from]});
            [[fallthrough]];
        case Load::kPermutation:
            flows_.push_back({from, next_[from]});
            break;
        case Load::kAllToAll:
            for (std::size_t step = 1; step <= last; ++step) {
                flows_.push_back({from, (from + step) % hosts()});
            }
            break;
        case Load::kIncast:
            if (from < settings_.senders) flows_.push_back({last - from, 0});
            break;
        case Load::kPair:
            if (from == 0) flows_.push_back({0, last});
            break;
    }
}

void FabricPlan::add_up_loads() {
    using OutAndIn = std::array<std::size_t, 2>;
    std::vector<OutAndIn> of_host(hosts());
    std::vector<OutAndIn> of_leaf(settings_.leaves);
    for (const auto& [from, to] : flows_) {
        ++of_host[from][0];
        ++of_host[to][1];
        if (from / settings_.per_leaf == to / settings_.per_leaf) continue;
        ++of_leaf[from / settings_.per_leaf][0];
        ++of_leaf[to / settings_.per_leaf][1];
    }
    const std::size_t flow_bytes =
        steps() * (message_bytes() + packets_per_message() * (kSegmentHeader + kWireOverhead));
    const auto time_of = [&](const OutAndIn& flows) {
        return time_for(std::ranges::max(flows) * flow_bytes);
    };
    for (const OutAndIn& host : of_host) healthy_time_ = std::max(healthy_time_, time_of(host));
    for (const OutAndIn& leaf : of_leaf) {
        healthy_time_ =
            std::max(healthy_time_, time_of(leaf) / static_cast<double>(settings_.spines));
    }
    first_leaf_time_ = time_of(of_leaf.front());
}

std::size_t FabricPlan::packets_per_message() const {
    return (message_bytes() + kSegmentPayload - 1) / kSegmentPayload;
}

double FabricPlan::time_for(std::size_t bytes) const {
    return static_cast<double>(bytes) * 8 / settings_.gbps;
}

// Four links each way, and three switches that store the last packet before they forward it.
double FabricPlan::round_trip() const {
    return static_cast<double>(8 * settings_.hop_ns) + time_for(3 * (kFabricMtu + kWireOverhead));
}

double FabricPlan::cable_loss() const {
    if (settings_.fault == CableFault::kDead) return 1;
    return settings_.fault == CableFault::kLossy ? settings_.loss : 0;
}

double FabricPlan::fault_time() const {
    return cable_loss() > 0 ? settings_.fault_at * (healthy_time_ + round_trip()) : 0;
}

double FabricPlan::bound() const {
    const auto spines = static_cast<double>(settings_.spines);
    const double missing = settings_.fault == CableFault::kSlow ? 1 - kSlowRate : cable_loss();
    const double left = first_leaf_time_ - fault_time() * spines;
    const double faulty_time = left > 0 ? fault_time() + left / (spines - missing) : 0;
    return std::max(healthy_time_, faulty_time) + round_trip();
}

std::string FabricPlan::matrix() const {
    std::string text = fmt::format("Nodes {}\nConnections {}\n", hosts(), flows_.size());
    for (std::size_t id = 0; const auto& [from, to] : flows_) {
        text += fmt::format("{}->{} id {} start 0 size {}\n", from, to, ++id,
                            message_bytes() * kHtsimPayload / kSegmentPayload);
    }
    return text;
}

}  // namespace uct_ud::sim
