#include "uct_ud/datapath/udp/error_queue.h"

#include <linux/errqueue.h>

#include <cerrno>
#include <cstring>

#include "uct_ud/datapath/udp/local_network.h"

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
        if (refusals_.size() == kMostKept) drop_oldest();
        refusals_.push_back(refusal);
        read_at_.push_back(coarse_time());
    }
    return has_report;
}

std::span<const Refusal> ErrorQueue::refusals(Nanos now) noexcept {
    constexpr Nanos kLifetime = 10 * kSecond;
    while (!read_at_.empty() && now - read_at_.front() > kLifetime) drop_oldest();
    return {refusals_.data(), refusals_.size()};
}

void ErrorQueue::drop_oldest() noexcept {
    refusals_.erase(refusals_.begin());
    read_at_.erase(read_at_.begin());
}

}  // namespace uct_ud::udp
