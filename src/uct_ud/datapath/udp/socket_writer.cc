#include "uct_ud/datapath/udp/socket_writer.h"

#include <netinet/udp.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

namespace uct_ud::udp {
namespace {

Target& target_of(const Post& post) noexcept { return PathRoute::of(post.destination).target(); }
std::uint32_t path_of(const Post& post) noexcept { return PathRoute::of(post.destination).path(); }

std::size_t length_of(const Post& post) noexcept {
    std::size_t length = 0;
    for (const Piece& piece : std::span{post.pieces, post.piece_count}) length += piece.length;
    return length;
}

/// How many of `posts` can travel with the first: one destination, and one size but for the last.
std::size_t train_length(std::span<const Post> posts) noexcept {
    const Destination& first = posts.front().destination;
    if (!target_of(posts.front()).takes_trains) return 1;
    const std::size_t segment = length_of(posts.front());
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

template <class Value>
void add_control(msghdr& header, int level, int type, const Value& value) noexcept {
    std::byte* const at = static_cast<std::byte*>(header.msg_control) + header.msg_controllen;
    const cmsghdr control{
        .cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
    std::memcpy(at, &control, sizeof control);
    std::memcpy(at + CMSG_LEN(0), &value, sizeof value);
    header.msg_controllen += CMSG_SPACE(sizeof value);
}

void leave_by(msghdr& header, std::uint32_t interface_index, const IpAddress& source) noexcept {
    if (is_ipv4(source)) {
        in_pktinfo way{.ipi_ifindex = static_cast<int>(interface_index)};
        std::memcpy(&way.ipi_spec_dst, &source[kIpv4Offset], sizeof way.ipi_spec_dst);
        add_control(header, IPPROTO_IP, IP_PKTINFO, way);
    } else {
        add_control(header, IPPROTO_IPV6, IPV6_PKTINFO,
                    in6_pktinfo{std::bit_cast<in6_addr>(source), interface_index});
    }
}

}  // namespace

bool SocketWriter::open_path(std::uint32_t path) noexcept {
    std::optional<PathOutlet>& outlet = further_[path - 1];
    if (!outlet) outlet.emplace(socket_, outlet_);
    return outlet->open();
}

void SocketWriter::close_inherited() noexcept {
    outlet_.close_twin();
    for (std::optional<PathOutlet>& outlet : further_) outlet.reset();
}

template <class AnyOutlet>
std::size_t SocketWriter::send_through(AnyOutlet& outlet, std::span<const Post> posts,
                                       bool any_silent, Nanos now) noexcept {
    // They all take one socket, so that they stay one system call.
    for (std::size_t done = 0;;) {
        const int fd = outlet.socket_for(any_silent);
        done += send_by(fd, posts.subspan(done));
        if (done == posts.size()) [[likely]] {
            outlet.on_drained();
            return done;
        }
        if (!outlet.make_room(fd, done > 0, now)) return done;
    }
}

std::size_t SocketWriter::send(std::span<const Post> posts) noexcept {
    const Nanos now = coarse_time();
    bool any_silent = false;
    for (const Post& post : posts) {
        if (PathRoute::of(post.destination).is_plain(now)) [[likely]] {
            continue;
        }
        if (path_of(post) != 0) return send_by_paths(posts);
        any_silent = search_if_silent(post, now) || any_silent;
    }
    return send_through(outlet_, posts, any_silent, now);
}

std::size_t SocketWriter::send_by_paths(std::span<const Post> posts) noexcept {
    const Nanos now = coarse_time();
    std::size_t done = 0;
    while (done < posts.size()) {
        const std::uint32_t path = path_of(posts[done]);
        bool any_silent = false;
        std::size_t end = done;
        for (; end < posts.size() && path_of(posts[end]) == path; ++end) {
            any_silent = search_if_silent(posts[end], now) || any_silent;
        }
        const std::span run = posts.subspan(done, end - done);
        done += path == 0 ? send_through(outlet_, run, any_silent, now)
                          : send_through(*further_[path - 1], run, any_silent, now);
        if (done < end) break;
    }
    return done;
}

bool SocketWriter::search_if_silent(const Post& post, Nanos now) noexcept {
    const PathRoute& route = PathRoute::of(post.destination);
    if (!route.is_silent(now)) return false;
    for (const Target& other : route.host().search(post.destination.port, now)) {
        form_train(0, {&post, 1}, other, vectors_.data());
        // Most of these addresses are expected to fail, so that is no error.
        for (int attempt = 0; attempt < 2; ++attempt) {
            const int fd = outlet_.socket_for(true);
            if (sendmmsg(fd, messages_.data(), 1, 0) > 0 || errno != EAGAIN ||
                !outlet_.make_room(fd, false, now)) {
                break;
            }
        }
    }
    return route.is_silent(now);
}

std::size_t SocketWriter::send_one(int fd, const Post& post) noexcept {
    Target& target = target_of(post);
    target.address.set_port(post.destination.port);
    while (sendto(fd, post.pieces->data(), post.pieces->length, 0, target.address.get(),
                  target.address.size()) < 0) {
        const Remedy remedy = handle_failure(target, false);
        if (remedy != Remedy::kRetry) return remedy == Remedy::kDrop ? 1 : 0;
    }
    return 1;
}

std::size_t SocketWriter::send_by(int fd, std::span<const Post> posts) noexcept {
    if (posts.size() == 1 && posts[0].piece_count == 1 &&
        target_of(posts[0]).interface_index == 0) {
        return send_one(fd, posts[0]);
    }
    std::size_t done = 0;
    while (done < posts.size()) {
        const unsigned count = form_trains(posts.subspan(done));
        const int sent = sendmmsg(fd, messages_.data(), count, 0);
        if (sent > 0) {
            // If one failed, it is first next time, and then we learn why.
            for (const Train& train : std::span{trains_}.first(static_cast<std::size_t>(sent))) {
                done += train.datagrams;
            }
            continue;
        }
        const std::size_t failed = trains_[0].datagrams;
        const Remedy remedy = handle_failure(target_of(posts[done]), failed > 1);
        if (remedy == Remedy::kWait) break;
        if (remedy == Remedy::kDrop) {
            errors_ += failed - 1;
            done += failed;
        }
    }
    return done;
}

unsigned SocketWriter::form_trains(std::span<const Post> posts) noexcept {
    iovec* vectors = vectors_.data();
    unsigned count = 0;
    for (; !posts.empty(); ++count) {
        const std::size_t datagrams = train_length(posts);
        vectors = form_train(count, posts.first(datagrams), target_of(posts.front()), vectors);
        posts = posts.subspan(datagrams);
    }
    return count;
}

iovec* SocketWriter::form_train(unsigned index, std::span<const Post> posts, const Target& target,
                                iovec* vectors) noexcept {
    Train& train = trains_[index];
    train.datagrams = posts.size();
    train.address = target.address;
    train.address.set_port(posts.front().destination.port);
    iovec* const end = gather(posts, vectors);
    msghdr& header = messages_[index].msg_hdr;
    header = {.msg_name = train.address.get(),
              .msg_namelen = train.address.size(),
              .msg_iov = vectors,
              .msg_iovlen = static_cast<std::size_t>(end - vectors),
              .msg_control = train.control.data()};
    if (posts.size() > 1) {
        add_control(header, SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(length_of(posts[0])));
    }
    if (target.interface_index != 0) leave_by(header, target.interface_index, socket_.bound.ip());
    return end;
}

SocketWriter::Remedy SocketWriter::handle_failure(Target& target, bool was_train) noexcept {
    const int code = errno;
    if (code == EAGAIN || code == EINTR) return Remedy::kWait;
    const auto host = format_ip(target.address.ip());
    std::array<char, 128> buffer{};
    const char* const reason = strerror_r(code, buffer.data(), buffer.size());
    if (was_train && (code == EIO || code == EINVAL || code == EMSGSIZE)) {
        if (code != EMSGSIZE && std::exchange(target.logged_errno, code) != code) {
            log_.write(LogLevel::kInfo, "no segmentation offload to %s: %s", host.data(), reason);
        }
        target.takes_trains = false;
        return Remedy::kRetry;
    }
    ++errors_;
    if (code == EMSGSIZE) {
        target.takes_trains = socket_.segments_sends;  // if a train failed, its size was to blame
        return Remedy::kDrop;
    }
    if (code != target.logged_errno) {
        log_.write(LogLevel::kWarning, "cannot send to %s: %s; check routes and the firewall",
                   host.data(), reason);
        target.logged_errno = code;
    }
    return Remedy::kDrop;
}

}  // namespace uct_ud::udp
