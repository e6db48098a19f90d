#include "uct_ud/datapath/udp/spare_socket.h"

#include <sys/resource.h>

#include <atomic>

#include "uct_ud/datapath/host/network.h"

namespace uct_ud::udp {
namespace {

std::atomic<rlim_t> spare_sockets{0};

rlim_t descriptor_limit() noexcept {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

}  // namespace

bool SpareSocket::reserve() noexcept {
    if (spare_sockets++ < descriptor_limit() / 8) return true;
    --spare_sockets;
    return false;
}

bool SpareSocket::adopt(FileDescriptor opened, int main) noexcept {
    if (!opened || static_cast<rlim_t>(opened.get()) >= descriptor_limit() / 2 ||
        namespace_of(opened.get()) != namespace_of(main)) {
        --spare_sockets;
        return false;
    }
    fd_ = std::move(opened);
    return true;
}

void SpareSocket::close() noexcept {
    if (!fd_) return;
    fd_ = {};
    --spare_sockets;
}

}  // namespace uct_ud::udp
