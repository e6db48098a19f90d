#include "uct_ud/datapath/host/system_error.h"

#include <array>
#include <cerrno>
#include <cstring>

namespace uct_ud {

Error system_error(const char* action) noexcept {
    const int code = errno;
    Status status = Status::kDeviceError;
    const char* cure = "";
    if (code == EMFILE || code == ENFILE) {
        status = Status::kLimitReached;
        cure = "; close some, or raise `ulimit -n`";
    } else if (code == EADDRINUSE || code == EACCES) {
        cure =
            "; name another port or a wider range in device (UCTUD_DEVICE), or none to get a free "
            "one";
    } else if (code == EADDRNOTAVAIL) {
        cure = "; wait until `ip address` no longer calls it tentative, or name another device";
    }
    std::array<char, 128> buffer{};
    return Error{status, "cannot %s: %s%s", action, strerror_r(code, buffer.data(), buffer.size()),
                 cure};
}

}  // namespace uct_ud
