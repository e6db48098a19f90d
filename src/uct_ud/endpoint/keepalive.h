// Checks the peers of endpoints that have been idle too long.
#pragma once

#include "uct_ud/endpoint/endpoints.h"

namespace uct_ud {

/// Scans the table in sweeps, so that a connection needs no timer of its own. A sweep starts when
/// the first connection is due, but at most sixteen start within the shortest limit.
class Keepalive {
  public:
    Keepalive(const Port& port, Endpoints& endpoints) noexcept;

    /// How long a connection may be idle before its peer is checked, or kNever.
    [[nodiscard]] Nanos limit(const Lifecycle& lifecycle) const noexcept {
        if (lifecycle.is_expecting()) return shortest_limit_;
        return lifecycle.library_owns() ? library_limit_ : user_limit_;
    }
    /// Sees to it that a sweep comes in time for this connection.
    void watch(const Peer& peer) noexcept {
        next_sweep_ = std::min(next_sweep_, std::max(check_time(peer), earliest_sweep_));
    }
    /// Takes one step of a sweep.
    void sweep(Nanos now) noexcept;
    /// When to call sweep(), or kNever.
    [[nodiscard]] Nanos due() const noexcept { return slot_ > 0 ? next_step_ : next_sweep_; }

  private:
    [[nodiscard]] Nanos check_time(const Peer& peer) const noexcept {
        const Lifecycle& lifecycle = peer.lifecycle();
        const Nanos idle_limit = limit(lifecycle);
        const bool watched = idle_limit != kNever && lifecycle.is_connected();
        // One side waits a little longer, and so is spared its probe by the other's.
        const bool second = peer.incarnation() < incarnation_;
        return watched ? peer.idle_since() + idle_limit + (second ? idle_limit / 8 : 0) : kNever;
    }

    Endpoints& endpoints_;
    std::uint64_t incarnation_;
    Nanos user_limit_;
    Nanos library_limit_;
    Nanos shortest_limit_;
    Nanos next_sweep_ = kNever;
    Nanos earliest_sweep_ = 0;
    Nanos next_step_ = 0;
    std::size_t slot_ = 0;  ///< Where the sweep under way goes on; 0 between sweeps.
};

}  // namespace uct_ud
