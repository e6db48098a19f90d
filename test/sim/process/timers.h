// Timer descriptors in virtual time.
#pragma once

#include <map>

#include "sim/network.h"

namespace uct_ud::sim {

/// Each is an eventfd, which reads and polls as a timerfd does.
class Timers {
  public:
    explicit Timers(Network& network) noexcept : network_{network} {}

    /// A descriptor for the caller to close, or -1.
    int create();
    [[nodiscard]] bool has(int fd) const { return timers_.contains(fd); }
    /// Forgets past expiries. kNever stops it, and an `interval` of 0 has it expire once.
    void set(int fd, Nanos delay, Nanos interval);
    void on_close(int fd) { timers_.erase(fd); }

  private:
    struct Timer {
        Nanos due = kNever;
        Nanos interval = 0;
        Nanos alarm = kNever;  ///< The earliest that the network has for it.
        bool has_expired = false;
    };

    void update(int fd, Timer& timer);

    Network& network_;
    std::map<int, Timer> timers_;
};

}  // namespace uct_ud::sim
