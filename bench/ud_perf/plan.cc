#include "plan.h"

#include "failure.h"

namespace ud_perf {
namespace {

// The product of the largest count and the most flows still fits in 64 bits.
constexpr std::uint64_t kMaxIterations = 1'000'000'000'000;
constexpr std::uint64_t kMaxPeers = 1024;
constexpr std::uint64_t kMaxGroup = 65536;

void require_range(const char* flag, std::uint64_t value, std::uint64_t least, std::uint64_t most) {
    if (value < least || value > most) fail("{} must be from {} to {}", flag, least, most);
}

}  // namespace

std::size_t Plan::interfaces(Role role) const {
    if (test == Test::kIncast) return role == Role::kClient ? peers : 1;
    if (test == Test::kAllToAll) return role == Role::kClient ? peers - (peers / 2) : peers / 2;
    return 1;
}

std::uint64_t Plan::flows() const {
    if (test == Test::kIncast) return peers;
    if (test == Test::kAllToAll) return std::uint64_t{peers} * (peers - 1);
    return test == Test::kBandwidth ? 1 : 2;
}

void Plan::validate() const {
    if (static_cast<std::size_t>(test) >= kTestNames.size() ||
        static_cast<std::size_t>(layout) >= kLayoutNames.size()) {
        fail("unknown test or layout; use the same release of ud_perf on both sides");
    }
    for (const Step& step : steps) {
        require_range("-n", step.iterations, 1, kMaxIterations);
        require_range("-w", step.warm_up, 0, kMaxIterations);
    }
    require_range("-O", outstanding, 1, kMaxGroup);
    require_range("--batch", batch, 0, kMaxGroup);
    if (batch != 0 && !is_stream()) fail("--batch needs -t am_bw, incast or alltoall");
    if (test == Test::kRpc) {
        require_range("--peers", peers, 1, kMaxGroup);
    } else if (has_peers()) {
        require_range("--peers", peers, test == Test::kIncast ? 1 : 2, kMaxPeers);
    } else if (peers != 0) {
        fail("--peers needs -t incast, alltoall or rpc");
    }
}

}  // namespace ud_perf
