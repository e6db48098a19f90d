// Finding an endpoint's address from a host and port. The library's address names one opening of an
// interface, on any datapath, so only the endpoint's listener can tell it.
#pragma once

#include <chrono>
#include <future>

#include "fabric/naming/name.h"

namespace uct_ud::fabric {

/// Asks in short attempts, each on a thread of its own, as a transfer call must not block.
class Search {
  public:
    explicit Search(const Location& location) noexcept : location_{location} {}

    [[nodiscard]] const Location& location() const noexcept { return location_; }
    /// Returns 0 and sets `address`, -FI_EAGAIN, or another negative FI_E* number, after which it
    /// starts afresh. May throw std::bad_alloc.
    [[nodiscard]] int go_on(std::chrono::nanoseconds timeout, Address& address);

  private:
    using Clock = std::chrono::steady_clock;

    int ask(std::chrono::nanoseconds timeout);

    Location location_;
    std::future<Result<Address>> attempt_;
    Clock::time_point asked_at_;
    /// Only attempts count, as a program that stays away makes none.
    std::chrono::nanoseconds waited_{0};
};

}  // namespace uct_ud::fabric
