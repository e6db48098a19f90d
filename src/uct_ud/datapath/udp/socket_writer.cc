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
std::size_t train_length(std::span<const Post> posts, Nanos now) noexcept {
    const Destination& first = posts.front().destination;
    if (!target_of(posts.front()).trains.allows(now)) return 1;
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
        done += send_by(fd, posts.subspan(done), now);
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
        any_silent = true;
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
            any_silent |= PathRoute::of(posts[end].destination).is_silent(now);
        }
        const std::span run = posts.subspan(done, end - done);
        done += path == 0 ? send_through(outlet_, run, any_silent, now)
                          : send_through(*further_[path - 1], run, any_silent, now);
        if (done < end) break;
    }
    return done;
}

void SocketWriter::read_reports() noexcept {
    reports_.read(socket_.fd.get(), true);
    if (outlet_.twin() >= 0) reports_.read(outlet_.twin(), true);
    for (const std::optional<PathOutlet>& outlet : further_) {
        if (outlet && outlet->fd() >= 0) reports_.read(outlet->fd(), false);
    }
}

void SocketWriter::on_loss(Target& target) noexcept {
    if (!target.trains.on_loss(coarse_time())) return;
    log_.write(LogLevel::kInfo,
               "pausing segmentation offload to %s, as most of what it sent is lost",
               format_ip(target.address.ip()).data());
}

std::size_t SocketWriter::send_one(int fd, const Post& post) noexcept {
    Target& target = target_of(post);
    target.address.set_port(post.destination.port);
    while (sendto(fd, post.pieces->data(), post.pieces->length, 0, target.address.get(),
                  target.address.size()) < 0) {
        const Remedy remedy = handle_failure(fd, target, false);
        if (remedy != Remedy::kRetry) return remedy == Remedy::kWait ? 0 : 1;
    }
    return 1;
}

std::size_t SocketWriter::send_by(int fd, std::span<const Post> posts, Nanos now) noexcept {
    if (posts.size() == 1 && posts[0].piece_count == 1 && !target_of(posts[0]).departure.source) {
        return send_one(fd, posts[0]);
    }
    std::size_t done = 0;
    while (done < posts.size()) {
        const unsigned count = form_trains(posts.subspan(done), now);
        const int sent = sendmmsg(fd, messages_.data(), count, 0);
        if (sent > 0) {
            // If one failed, it is first next time, and then we learn why.
            for (const Train& train : std::span{trains_}.first(static_cast<std::size_t>(sent))) {
                if (train.datagrams > 1)
                    target_of(posts[done]).trains.on_train(train.datagrams, now);
                done += train.datagrams;
            }
            continue;
        }
        const std::size_t failed = trains_[0].datagrams;
        const Remedy remedy = handle_failure(fd, target_of(posts[done]), failed > 1);
        if (remedy == Remedy::kWait) break;
        if (remedy == Remedy::kFail) errors_ += failed - 1;
        if (remedy != Remedy::kRetry) done += failed;
    }
    return done;
}

unsigned SocketWriter::form_trains(std::span<const Post> posts, Nanos now) noexcept {
    iovec* vectors = vectors_.data();
    unsigned count = 0;
    for (; !posts.empty(); ++count) {
        const std::size_t datagrams = train_length(posts, now);
        vectors = form_train(count, posts.first(datagrams), vectors);
        posts = posts.subspan(datagrams);
    }
    return count;
}

iovec* SocketWriter::form_train(unsigned index, std::span<const Post> posts,
                                iovec* vectors) noexcept {
    const Target& target = target_of(posts.front());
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
    if (const auto& [source, interface] = target.departure; source)
        leave_by(header, interface, *source);
    return end;
}

SocketWriter::Remedy SocketWriter::handle_failure(int fd, Target& target, bool was_train) noexcept {
    const int code = errno;
    if (code == EAGAIN || code == EINTR) return Remedy::kWait;
    if (code == ENOBUFS) return Remedy::kDrop;
    const bool is_first_path = fd == socket_.fd.get() || fd == outlet_.twin();
    if (reports_.read(fd, is_first_path) || code == ECONNREFUSED) return Remedy::kRetry;
    const auto host = format_ip(target.address.ip());
    std::array<char, 128> buffer{};
    const char* const reason = strerror_r(code, buffer.data(), buffer.size());
    if (was_train && (code == EIO || code == EINVAL || code == EMSGSIZE)) {
        if (code != EMSGSIZE && std::exchange(target.logged_errno, code) != code) {
            log_.write(LogLevel::kInfo, "no segmentation offload to %s: %s", host.data(), reason);
        }
        target.trains.allow(false);
        return Remedy::kRetry;
    }
    ++errors_;
    if (code == EMSGSIZE) {
        target.trains.allow(socket_.segments_sends);  // if a train failed, its size was to blame
        return Remedy::kFail;
    }
    if (code != target.logged_errno) {
        log_.write(LogLevel::kWarning, "cannot send to %s: %s; check routes and the firewall",
                   host.data(), reason);
        target.logged_errno = code;
    }
    return Remedy::kFail;
}

}  // namespace uct_ud::udp
