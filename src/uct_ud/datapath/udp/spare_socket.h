// A socket that the library can do without, such as one for a further source port.
#pragma once

#include "common/file_descriptor.h"

namespace uct_ud::udp {

/// Descriptors are the application's first. So a process has spare sockets for at most an eighth of
/// its limit, and gets no more while the lower half of the numbers is in use.
class SpareSocket {
  public:
    SpareSocket() = default;
    SpareSocket(const SpareSocket&) = delete;
    SpareSocket& operator=(const SpareSocket&) = delete;
    ~SpareSocket() { close(); }

    /// Closes the present socket, and then takes the one that `make()` returns, if it may. That
    /// must be in the network namespace of socket `main`, which the calling thread may have left.
    template <class Make>
    bool reopen(int main, Make make) noexcept {
        close();
        return reserve() && adopt(make(), main);
    }

    [[nodiscard]] int get() const noexcept { return fd_.get(); }
    explicit operator bool() const noexcept { return static_cast<bool>(fd_); }

  private:
    [[nodiscard]] static bool reserve() noexcept;
    [[nodiscard]] bool adopt(FileDescriptor opened, int main) noexcept;
    void close() noexcept;

    FileDescriptor fd_;
};

}  // namespace uct_ud::udp
