#include "fabric/base/process.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "fabric/base/log.h"

namespace uct_ud::fabric {

CodePin::CodePin() noexcept : library_{nullptr, dlclose} {
    Dl_info self{};
    if (dladdr(&identity(), &self) != 0) {
        library_.reset(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
    }
}

bool is_open_mpi_loaded() noexcept { return dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world") != nullptr; }

void tell_of_loss(const char* reason) noexcept {
    static_cast<void>(std::fprintf(stderr, "uctud: messages may have been lost: %s\n", reason));
}

void end_job() noexcept {
    static_cast<void>(
        std::fputs("uctud: ending the process, which has no other way to learn of that\n", stderr));
    std::abort();
}

}  // namespace uct_ud::fabric
