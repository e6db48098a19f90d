// Checks the peers of endpoints that have been idle too long.
#pragma once

#include "uct_ud/endpoint/endpoints.h"

namespace uct_ud {

class Keepalive {
  public:
    Keepalive(const Config& config, Endpoints& endpoints) noexcept
        : config_{config}, endpoints_{endpoints} {}

    /// How long a connection may be idle before its peer is checked, or kNever.
    [[nodiscard]] Nanos limit(bool library_owns) const noexcept;
    /// A connection with a limit has become idle.
    void watch(Nanos now) noexcept {
        if (due_ == kNever) due_ = now;
    }
    /// Looks at a few connections.
    void sweep(Nanos now) noexcept;
    /// When to call that, or kNever.
    [[nodiscard]] Nanos due() const noexcept { return due_; }

  private:
    const Config& config_;
    Endpoints& endpoints_;
    Nanos due_ = kNever;
    std::size_t slot_ = 0;
};

}  // namespace uct_ud
