#include "uct_ud/datapath/verbs/errors.h"

#include <sys/resource.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

namespace uct_ud::verbs {

std::array<char, 64> reason(int error) noexcept {
    std::array<char, 64> text{};
    errno = error;
    std::snprintf(text.data(), text.size(), "%m");  // unlike strerror(), safe in threads
    return text;
}

Error no_datagrams(const char* device) noexcept {
    return Error{Status::kNoDevice, "%s is an adapter that has no datagrams", device};
}

Error call_failed(const char* device, const char* action, int error) noexcept {
    Status status = Status::kDeviceError;
    const char* cure = "check the device with ibv_devinfo, and the kernel log";
    if (error == ENOMEM) {
        status = Status::kNoMemory;
        cure = "free memory, or close other users of the device";
    } else if (error == EMFILE || error == ENFILE) {
        status = Status::kLimitReached;
        cure = "raise the limit on open files (ulimit -n)";
    } else if (error == EACCES || error == EPERM) {
        cure = "give this user access to /dev/infiniband";
    } else if (error == EFAULT) {
        status = Status::kInvalidArgument;
        cure = "pass memory that is mapped and readable";
    }
    return Error{status, "%s: cannot %s (%s): %s", device, action, reason(error).data(), cure};
}

Error pinning_failed(const char* device, const char* action, int error,
                     std::uint64_t needed_bytes) noexcept {
    rlimit limit{};
    // The kernel answers EPERM when the limit is 0.
    if ((error != ENOMEM && error != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur == RLIM_INFINITY) {
        return call_failed(device, action, error);
    }
    return Error{Status::kLimitReached,
                 "%s: cannot %s (%s): this interface needs %" PRIu64
                 " KiB of locked memory, and the limit for the whole process (ulimit -l) is "
                 "%" PRIu64
                 " KiB: raise it, as with \"memlock unlimited\" in /etc/security/limits.conf, or "
                 "register less and leave tx_buffers, rx_spare_buffers and rx_queue_depth at their "
                 "defaults, which fit themselves",
                 device,
                 action,
                 reason(error).data(),
                 (needed_bytes + 1023) / 1024,
                 std::uint64_t{limit.rlim_cur} / 1024};
}

}  // namespace uct_ud::verbs
