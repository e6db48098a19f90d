// What a run on the leaf-spine fabric is to do, and the least time in which it could be done.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/clock.h"

namespace uct_ud::sim {

enum class Load : std::uint8_t { kPermutation, kAllToAll, kRing, kIncast, kPair };
enum class Routing : std::uint8_t { kEcmp, kHost, kSpray };
enum class CableFault : std::uint8_t { kNone, kSlow, kDead, kLossy };

/// Each has the name of its argument, which `ud_sim fabric --help` explains.
struct FabricSettings {
    Load load = Load::kPermutation;
    std::size_t kib = 2048;
    std::size_t senders = 31;
    std::uint32_t steps = 32;
    double rpc = 0;

    std::size_t leaves = 8;
    std::size_t per_leaf = 8;
    std::size_t spines = 8;
    double gbps = 100;
    Nanos hop_ns = 1000;
    std::size_t buffer_kib = 600;
    std::size_t ecn_low_kib = 24;
    std::size_t ecn_high_kib = 96;
    Routing routing = Routing::kEcmp;
    std::uint32_t paths = 64;
    bool priority = false;

    CableFault fault = CableFault::kNone;
    double loss = 0.05;
    double fault_at = 0.5;

    std::uint32_t labels = 64;
    bool rehash = false;
    bool small_queue = false;
    Nanos completion_ns = 1000;
    Nanos jitter_ns = 300;
    double drift_ppm = 0;

    double limit_s = 100;
    std::uint64_t seed = 1;
};

class FabricPlan {
  public:
    struct Flow {
        std::size_t from = 0;
        std::size_t to = 0;
    };

    /// What is left of a slow cable's rate.
    static constexpr double kSlowRate = 0.25;

    /// Throws std::invalid_argument if the settings do not go together.
    explicit FabricPlan(const FabricSettings& settings);

    [[nodiscard]] const FabricSettings& settings() const { return settings_; }
    [[nodiscard]] std::size_t hosts() const { return settings_.leaves * settings_.per_leaf; }
    /// Each begins with one message. On a ring, its receiver then sends one to next_of() itself.
    [[nodiscard]] const std::vector<Flow>& flows() const { return flows_; }
    [[nodiscard]] std::size_t next_of(std::size_t host) const { return next_[host]; }
    [[nodiscard]] std::uint32_t steps() const {
        return settings_.load == Load::kRing ? settings_.steps : 1;
    }
    [[nodiscard]] std::size_t message_bytes() const { return settings_.kib << 10U; }
    [[nodiscard]] std::size_t messages() const { return flows_.size() * steps(); }
    [[nodiscard]] std::size_t packets_per_message() const;

    /// The share of the packets on the cable from leaf 0 to spine 0 that are lost from fault_time()
    /// on.
    [[nodiscard]] double cable_loss() const;
    /// These two are in nanoseconds from the start. The bound is what the fullest link, or the
    /// cables that a leaf has left, need for the packets, and one round trip.
    [[nodiscard]] double fault_time() const;
    [[nodiscard]] double bound() const;

    /// The flows as a traffic matrix for htsim, which then needs `-mtu 4186`.
    [[nodiscard]] std::string matrix() const;

  private:
    void add_flows(std::size_t from);
    void add_up_loads();
    [[nodiscard]] double time_for(std::size_t bytes) const;
    [[nodiscard]] double round_trip() const;

    FabricSettings settings_;
    std::vector<std::size_t> next_;
    std::vector<Flow> flows_;
    double healthy_time_ = 0;
    double first_leaf_time_ = 0;  ///< That its busier direction would take on one cable.
};

}  // namespace uct_ud::sim
