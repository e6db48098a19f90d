// File descriptors that close themselves.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

namespace uct_ud::fabric {

class OwnedFd {
  public:
    OwnedFd() = default;
    OwnedFd(const OwnedFd&) = delete;
    OwnedFd& operator=(const OwnedFd&) = delete;
    ~OwnedFd() { close(); }

    /// Takes the result of a system call. Returns 0 or a negative errno.
    [[nodiscard]] int adopt(int fd) noexcept {
        fd_ = fd;
        return is_open() ? 0 : -errno;
    }
    void close() noexcept {
        if (is_open()) ::close(fd_);
        fd_ = -1;
    }
    [[nodiscard]] bool is_open() const noexcept { return fd_ >= 0; }
    /// Negative while closed, which poll() ignores.
    [[nodiscard]] int get() const noexcept { return fd_; }

  private:
    int fd_ = -1;
};

/// A flag that poll() can wait for.
class EventFd : public OwnedFd {
  public:
    /// 0, also if it is open already, or a negative errno.
    [[nodiscard]] int open() noexcept {
        return is_open() ? 0 : adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    }
    void raise() const noexcept { eventfd_write(get(), 1); }
    void lower() const noexcept {
        eventfd_t count = 0;
        eventfd_read(get(), &count);
    }
};

}  // namespace uct_ud::fabric
