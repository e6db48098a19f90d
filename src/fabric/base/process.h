// What the provider needs to know of, and may do to, the process that has loaded it.
#pragma once

#include <memory>

namespace uct_ud::fabric {

/// Keeps the provider's code in memory. libfabric unloads its providers during exit(), also while
/// the thread of an open domain is running that code.
class CodePin {
  public:
    CodePin() noexcept;

  private:
    std::unique_ptr<void, int (*)(void*)> library_;
};

/// Open MPI takes the context of every error entry for a request, and crashes on a null one.
[[nodiscard]] bool is_open_mpi_loaded() noexcept;

/// Says on standard error, whatever the log level, that accepted data may be lost.
void tell_of_loss(const char* reason) noexcept;
/// For a loss that the program cannot be told of. Its peers would wait for that data for ever.
[[noreturn]] void end_job() noexcept;

}  // namespace uct_ud::fabric
