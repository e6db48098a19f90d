// A flag that poll() can wait for.
#pragma once

#include <sys/eventfd.h>

#include <cerrno>

#include "common/file_descriptor.h"

namespace uct_ud::fabric {

class EventFd {
  public:
    /// 0, also if it is open already, or a negative errno.
    [[nodiscard]] int open() noexcept {
        if (!is_open()) fd_ = FileDescriptor{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        return is_open() ? 0 : -errno;
    }
    [[nodiscard]] bool is_open() const noexcept { return get() >= 0; }
    [[nodiscard]] int get() const noexcept { return fd_.get(); }

    void raise() const noexcept { eventfd_write(get(), 1); }
    void lower() const noexcept {
        eventfd_t count = 0;
        eventfd_read(get(), &count);
    }

  private:
    FileDescriptor fd_;
};

}  // namespace uct_ud::fabric
