// A flag that poll() can wait for.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

namespace uct_ud::fabric {

class EventFd {
  public:
    EventFd() = default;
    EventFd(const EventFd&) = delete;
    EventFd& operator=(const EventFd&) = delete;
    ~EventFd() {
        if (is_open()) close(fd_);
    }

    /// 0, also if it is open already, or a negative errno.
    [[nodiscard]] int open() noexcept {
        if (!is_open()) fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        return is_open() ? 0 : -errno;
    }
    [[nodiscard]] bool is_open() const noexcept { return fd_ >= 0; }
    [[nodiscard]] int get() const noexcept { return fd_; }

    void raise() const noexcept { eventfd_write(fd_, 1); }
    void lower() const noexcept {
        eventfd_t count = 0;
        eventfd_read(fd_, &count);
    }

  private:
    int fd_ = -1;
};

}  // namespace uct_ud::fabric
