// The socket on which ud_stat asks.
#pragma once

#include <cstdint>

#include "common/file_descriptor.h"

namespace uct_ud {

/// See common/stat_socket.h. It never blocks.
class StatListener {
  public:
    /// False if the system refuses. `name` tells it from any other of this host.
    [[nodiscard]] bool open(std::uint64_t name) noexcept;

    [[nodiscard]] int fd() const noexcept { return socket_.get(); }
    /// The next reader. Empty, with errno set, if there is none or no descriptor for it.
    [[nodiscard]] FileDescriptor accept() const noexcept;

  private:
    FileDescriptor socket_;
    FileDescriptor name_;
};

}  // namespace uct_ud
