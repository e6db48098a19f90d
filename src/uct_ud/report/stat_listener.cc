#include "uct_ud/report/stat_listener.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cinttypes>
#include <cstdio>

#include "common/stat_socket.h"

namespace uct_ud {

bool StatListener::open(std::uint64_t name) noexcept {
    FileDescriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    std::snprintf(address.sun_path, sizeof address.sun_path, "%.*s%016" PRIx64,
                  static_cast<int>(kStatSocketPrefix.size()), kStatSocketPrefix.data(), name);
    if (!socket || bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
        return false;
    FileDescriptor handle{::open(address.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    // The umask must neither keep the owner out nor let others in.
    const bool is_private = chmod(address.sun_path, S_IRUSR | S_IWUSR) == 0;
    // Nobody can connect before listen(), by when the name is gone.
    if (::unlink(address.sun_path) != 0 || !handle || !is_private ||
        listen(socket.get(), SOMAXCONN) != 0) {
        return false;
    }
    socket_ = std::move(socket);
    name_ = std::move(handle);
    return true;
}

FileDescriptor StatListener::accept() const noexcept {
    return FileDescriptor{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

}  // namespace uct_ud
