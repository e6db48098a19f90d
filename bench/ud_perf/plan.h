// What to measure. The client's plan is the one that runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ud_perf {

enum class Role : std::uint8_t { kClient, kServer };

enum class Test : std::uint8_t { kLatency, kBandwidth, kConnect, kIncast, kAllToAll, kRpc };
inline constexpr std::array kTestNames{"am_lat", "am_bw", "connect", "incast", "alltoall", "rpc"};

enum class Layout : std::uint8_t { kShort, kBcopy, kZcopy };
inline constexpr std::array kLayoutNames{"short", "bcopy", "zcopy"};

inline const char* name(Test test) { return kTestNames.at(static_cast<std::size_t>(test)); }
inline const char* name(Layout layout) { return kLayoutNames.at(static_cast<std::size_t>(layout)); }

/// One row of the results. The counts are per flow.
struct Step {
    std::size_t size = 0;
    std::uint64_t iterations = 0;
    std::uint64_t warm_up = 0;
};

struct Plan {
    Test test = Test::kLatency;
    Layout layout = Layout::kShort;
    std::vector<Step> steps;
    std::uint32_t outstanding = 128;
    std::uint32_t batch = 0;  ///< 0: no batch scope.
    std::uint32_t peers = 0;  ///< 0 unless has_peers().
    bool verify = false;

    [[nodiscard]] bool has_peers() const {
        return test == Test::kIncast || test == Test::kAllToAll || test == Test::kRpc;
    }
    [[nodiscard]] bool is_stream() const {
        return test == Test::kBandwidth || test == Test::kIncast || test == Test::kAllToAll;
    }
    /// How many interfaces that side opens.
    [[nodiscard]] std::size_t interfaces(Role role) const;
    /// How many one-way message sequences there are, on both sides together. The requests of
    /// rpc count as one, and its replies as another.
    [[nodiscard]] std::uint64_t flows() const;
    /// Throws, naming the flag, if the plan cannot be run.
    void validate() const;
};

}  // namespace ud_perf
