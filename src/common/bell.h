// How one of several clients calls the thread that serves them all.
#pragma once

#include <sys/eventfd.h>

#include <atomic>

namespace uct_ud {

class Bell {
  public:
    /// The thread sleeps on this eventfd.
    void connect(int fd) noexcept { fd_ = fd; }

    void ring() noexcept {
        if (!rung_.exchange(true)) eventfd_write(fd_, 1);
    }
    [[nodiscard]] bool has_rung() const noexcept { return rung_; }
    /// Returns has_rung(), and makes it false.
    [[nodiscard]] bool answer() noexcept { return rung_.exchange(false); }

  private:
    std::atomic<bool> rung_ = false;
    int fd_ = -1;
};

}  // namespace uct_ud
