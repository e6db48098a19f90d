// Drives an endpoint while the application does not.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "fabric/base/biased_lock.h"
#include "fabric/base/descriptor.h"
#include "fabric/naming/directory.h"
#include "uct_ud/iface.h"

namespace uct_ud::fabric {

/// The library's own thread runs no handlers, so it could not answer a pull or a read, or send what
/// waits for the window. This one naps while the application polls. Once that has stopped for a
/// nap it works under the domain's lock, and then sleeps until the interface has more to do.
/// Napping or not, it serves the directory.
class ProgressThread {
  public:
    class Work {
      public:
        /// Runs with the lock held. Returns whether there may be more to do.
        virtual bool step_in_background() noexcept = 0;

      protected:
        ~Work() = default;
    };

    ProgressThread(Iface& iface, const Directory& directory, BiasedLock& lock, Work& work,
                   const Config& config) noexcept;

    /// Call without the lock.
    void stop() noexcept;

    // The rest needs the lock.

    /// Starts the thread if need be, and ends its nap. Returns 0 or a negative FI_E* number.
    [[nodiscard]] int take_over() noexcept;
    void on_application_poll() noexcept { polled_.store(true, std::memory_order_relaxed); }

  private:
    using Duration = std::chrono::nanoseconds;
    static constexpr Duration kUntilWork = Duration::max();

    int start() noexcept;
    void run(int interface_fd) noexcept;
    /// Returns how long to rest.
    Duration take_turn() noexcept;

    Iface& iface_;
    const Directory& directory_;
    BiasedLock& lock_;
    Work& work_;
    Duration nap_;
    std::atomic<bool> polled_{false};
    std::atomic<bool> stopping_{false};
    EventFd alarm_;
    std::thread thread_;
};

}  // namespace uct_ud::fabric
