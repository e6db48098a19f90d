#include "uct_ud/datapath/udp/sender.h"

#include <netinet/udp.h>

#include <cerrno>
#include <cstring>

namespace uct_ud::udp {
namespace {

/// A train must fit in one IP packet with its headers, and older kernels cut at most 64 segments.
constexpr std::size_t kMaxTrainBytes = 65535 - 48;
static_assert(kMaxPostBatch <= 64);

UdpRoute& route_of(const Destination& destination) noexcept {
    return *static_cast<UdpRoute*>(destination.route);
}

std::size_t length_of(const Post& post) noexcept {
    std::size_t length = 0;
    for (const Piece& piece : std::span{post.pieces, post.piece_count}) length += piece.length;
    return length;
}

/// How many of `posts` can travel with the first: one destination, and one size but for the last.
std::size_t train_length(std::span<const Post> posts, std::size_t segment) noexcept {
    const Destination& first = posts.front().destination;
    if (!route_of(first).takes_trains) return 1;
    std::size_t count = 1;
    for (const Post& post : posts.subspan(1)) {
        if (post.destination.route != first.route || post.destination.port != first.port) break;
        const std::size_t length = length_of(post);
        if (length > segment || count * segment + length > kMaxTrainBytes) break;
        ++count;
        if (length < segment) break;
    }
    return count;
}

/// Returns the end of what it wrote. Pieces that touch become one, which the kernel copies faster.
iovec* gather(std::span<const Post> posts, iovec* out) noexcept {
    const std::byte* previous_end = nullptr;
    for (const Post& post : posts) {
        for (const Piece& piece : std::span{post.pieces, post.piece_count}) {
            if (piece.data() == previous_end) {
                out[-1].iov_len += piece.length;
            } else {
                *out++ = {.iov_base = piece.data(), .iov_len = piece.length};
            }
            previous_end = piece.data() + piece.length;
        }
    }
    return out;
}

void ask_for_segments(msghdr& header, std::span<std::byte> space, std::uint16_t size) noexcept {
    header.msg_control = space.data();
    header.msg_controllen = space.size();
    auto* const control = static_cast<cmsghdr*>(header.msg_control);
    control->cmsg_level = SOL_UDP;
    control->cmsg_type = UDP_SEGMENT;
    control->cmsg_len = CMSG_LEN(sizeof size);
    std::memcpy(CMSG_DATA(control), &size, sizeof size);
}

}  // namespace

bool Sender::send_one(const Piece& piece, const Destination& destination) noexcept {
    SocketAddress& address = route_of(destination).address;
    address.set_port(destination.port);
    while (sendto(socket_.fd.get(), piece.data(), piece.length, 0, address.get(), address.size()) <
           0) {
        const Remedy remedy = handle_failure(destination, false);
        if (remedy != Remedy::kRetry) return remedy == Remedy::kDrop;
    }
    return true;
}

std::size_t Sender::send(std::span<const Post> posts) noexcept {
    if (posts.size() == 1 && posts[0].piece_count == 1) {
        return send_one(*posts[0].pieces, posts[0].destination) ? 1 : 0;
    }
    std::size_t done = 0;
    while (done < posts.size()) {
        const unsigned count = form_trains(posts.subspan(done));
        const int sent = sendmmsg(socket_.fd.get(), messages_.data(), count, 0);
        if (sent > 0) {
            // If one failed, it is first next time, and then we learn why.
            for (const Train& train : std::span{trains_}.first(static_cast<std::size_t>(sent))) {
                done += train.datagrams;
            }
            continue;
        }
        const std::size_t failed = trains_[0].datagrams;
        const Remedy remedy = handle_failure(posts[done].destination, failed > 1);
        if (remedy == Remedy::kWait) break;
        if (remedy == Remedy::kDrop) {
            errors_ += failed - 1;
            done += failed;
        }
    }
    return done;
}

unsigned Sender::form_trains(std::span<const Post> posts) noexcept {
    iovec* vectors = vectors_.data();
    unsigned count = 0;
    for (; !posts.empty(); ++count) {
        const std::size_t segment = length_of(posts.front());
        Train& train = trains_[count];
        train.datagrams = train_length(posts, segment);
        train.address = route_of(posts.front().destination).address;
        train.address.set_port(posts.front().destination.port);
        iovec* const end = gather(posts.first(train.datagrams), vectors);
        msghdr& header = messages_[count].msg_hdr;
        header = {.msg_name = train.address.get(),
                  .msg_namelen = train.address.size(),
                  .msg_iov = vectors,
                  .msg_iovlen = static_cast<std::size_t>(end - vectors)};
        if (train.datagrams > 1) {
            ask_for_segments(header, train.control, static_cast<std::uint16_t>(segment));
        }
        vectors = end;
        posts = posts.subspan(train.datagrams);
    }
    return count;
}

Sender::Remedy Sender::handle_failure(const Destination& destination, bool was_train) noexcept {
    const int code = errno;
    if (code == EAGAIN || code == EINTR) return Remedy::kWait;
    UdpRoute& route = route_of(destination);
    const auto host = format_ip(route.host);
    std::array<char, 128> buffer{};
    const char* const reason = strerror_r(code, buffer.data(), buffer.size());
    if (was_train && (code == EIO || code == EINVAL || code == EMSGSIZE)) {
        log_.write(LogLevel::kInfo, "no segmentation offload to %s: %s", host.data(), reason);
        route.takes_trains = false;
        return Remedy::kRetry;
    }
    if (code == EMSGSIZE && !fragments_allowed_) {
        log_.write(LogLevel::kWarning,
                   "the path to %s does not carry datagrams of %u bytes, so they are fragmented, "
                   "which is slow: lower mtu (UCTUD_MTU)",
                   host.data(), socket_.mtu);
        socket_.allow_fragments();
        fragments_allowed_ = true;
        return Remedy::kRetry;
    }
    if (code != route.logged_errno) {
        log_.write(LogLevel::kWarning, "cannot send to %s: %s; check routes and the firewall",
                   host.data(), reason);
        route.logged_errno = code;
    }
    ++errors_;
    return Remedy::kDrop;
}

}  // namespace uct_ud::udp
