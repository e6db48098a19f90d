#include "uct_ud/datapath/udp/error_queue.h"

#include <linux/errqueue.h>

#include <cerrno>
#include <cstring>

#include "uct_ud/datapath/udp/socket.h"

namespace uct_ud::udp {

bool ErrorQueue::read(int fd, bool is_first_path) noexcept {
    constexpr int kMostAtOnce = 256;
    bool has_report = false;
    for (int i = 0; i < kMostAtOnce; ++i) {
        Refusal refusal{.took_first_path = is_first_path};
        SocketAddress to;
        alignas(cmsghdr) std::array<std::byte, 128> details{};
        iovec quote{refusal.start.data(), refusal.start.size()};
        msghdr message{to.get(), sizeof(sockaddr_in6), &quote, 1, details.data(), details.size()};
        const ssize_t size = recvmsg(fd, &message, MSG_ERRQUEUE);
        if (size < 0) break;
        sock_extended_err error{};
        if (cmsghdr* first = CMSG_FIRSTHDR(&message))
            std::memcpy(&error, CMSG_DATA(first), sizeof error);
        has_report |= error.ee_origin != SO_EE_ORIGIN_LOCAL;
        if (error.ee_errno != ECONNREFUSED) continue;
        refusal.to = {.host = to.ip(), .port = to.port()};
        refusal.size = static_cast<std::uint8_t>(size);
        if (refusals_.size() < refusals_.capacity()) refusals_.emplace_back();
        refusals_[count_++ % refusals_.capacity()] = refusal;
    }
    return has_report;
}

}  // namespace uct_ud::udp
