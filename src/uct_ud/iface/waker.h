// The one descriptor that a sleeping application polls.
#pragma once

#include <span>

#include "common/clock.h"
#include "common/file_descriptor.h"
#include "uct_ud/status.h"

namespace uct_ud {

/// An epoll set of the device's descriptors and a timer.
class Waker {
  public:
    /// Does nothing if it is open.
    Error open(std::span<const int> device_fds) noexcept;
    [[nodiscard]] int fd() const noexcept { return epoll_.get(); }
    /// Makes fd() readable after `delay`, or not at all with kNever, whatever was set before.
    void wake_after(Nanos delay) noexcept;

  private:
    void watch(int fd) noexcept;

    FileDescriptor epoll_;
    FileDescriptor timer_;
    /// The device's, until the first wake_after(): an event before that is the background thread's.
    std::span<const int> unwatched_;
};

}  // namespace uct_ud
