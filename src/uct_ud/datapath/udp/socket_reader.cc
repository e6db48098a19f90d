#include "uct_ud/datapath/udp/socket_reader.h"

#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/prefetch.h"

namespace uct_ud::udp {
namespace {

constexpr std::size_t kLargestRead = 65536;
constexpr std::size_t kAlignment = 8;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) noexcept {
    return (size + unit - 1) / unit * unit;
}

/// The size of the datagrams that were merged into this read, or 0 if it is just one.
std::uint32_t merged_size(const msghdr& header) noexcept {
    const cmsghdr* control = CMSG_FIRSTHDR(&header);
    if (control == nullptr || control->cmsg_level != SOL_UDP || control->cmsg_type != UDP_GRO) {
        return 0;
    }
    std::uint32_t size = 0;
    std::memcpy(&size, CMSG_DATA(control), sizeof size);
    return size;
}

}  // namespace

std::size_t SocketReader::read_stride(const Socket& socket) noexcept {
    return socket.merges_receives ? kLargestRead + kMaxSegments * kAlignment + kCacheLine
                                  : round_up(socket.mtu, kCacheLine);
}

std::size_t SocketReader::memory_needed(const Socket& socket) noexcept {
    return (kMaxReads + 1) * read_stride(socket);
}

SocketReader::SocketReader(const Socket& socket, ErrorQueue& reports, Mapping memory)
    : reports_{reports},
      fd_{socket.fd.get()},
      mtu_{socket.mtu},
      control_size_{socket.merges_receives ? sizeof(Read::control) : 0},
      packets_(kMaxReads * (socket.merges_receives ? kMaxSegments : 1)),
      memory_{std::move(memory)},
      stride_{read_stride(socket)},
      aside_{memory_.data() + kMaxReads * stride_} {
    for (unsigned i = 0; i < kMaxReads; ++i) {
        Read& read = reads_[i];
        read.buffer = {.iov_base = memory_.data() + i * stride_,
                       .iov_len = socket.merges_receives ? kLargestRead : mtu_};
        msghdr& header = messages_[i].msg_hdr;
        header.msg_name = sources_[i].get();
        header.msg_namelen = socket.bound.size();
        header.msg_iov = &read.buffer;
        header.msg_iovlen = 1;
        header.msg_control = read.control.data();
        header.msg_controllen = control_size_;
    }
}

int SocketReader::read_one() noexcept {
    const ssize_t length = recvmsg(fd_, &messages_[0].msg_hdr, 0);
    messages_[0].msg_len = static_cast<unsigned>(length);
    return length < 0 ? -1 : 1;
}

ReceivedBatch SocketReader::poll() noexcept {
    const unsigned wanted = empty_polls_ >= kSpinningPolls ? 1 : next_reads_;
    const int result =
        wanted == 1 ? read_one() : recvmmsg(fd_, messages_.data(), wanted, 0, nullptr);
    if (result < 0) {
        ++empty_polls_;
        last_reads_ = 0;
        return errno == EAGAIN ? ReceivedBatch{} : on_failure();
    }
    empty_polls_ = 0;
    const auto reads = static_cast<unsigned>(result);
    last_reads_ = reads;
    Received* end = packets_.data();
    for (unsigned i = 0; i < reads; ++i) end = unpack(messages_[i], end);
    const auto count = static_cast<std::uint32_t>(end - packets_.data());
    next_reads_ = count > kMaxMergedReads * reads ? kMaxMergedReads : kMaxReads;
    return {.packets = packets_.data(), .count = count, .drained = reads < wanted};
}

ReceivedBatch SocketReader::on_failure() noexcept {
    const bool is_harmless = errno == EINTR || errno == ECONNREFUSED;
    if (!reports_.read(fd_, true) && !is_harmless) ++errors_;
    return {.drained = 0};
}

std::size_t SocketReader::read_of(const Received& packet) const noexcept {
    const auto holds_it = [&](const Read& read) {
        const auto* start = static_cast<const std::byte*>(read.buffer.iov_base);
        return packet.data >= start && packet.data < start + stride_;
    };
    return static_cast<std::size_t>(std::ranges::find_if(reads_, holds_it) - reads_.begin());
}

void SocketReader::set_aside(const Received& packet) noexcept {
    if (const std::size_t read = read_of(packet); read < kMaxReads) {
        std::swap(reads_[read].buffer.iov_base, aside_);
    }
}

Received* SocketReader::unpack(mmsghdr& message, Received* out) noexcept {
    msghdr& header = message.msg_hdr;
    const std::uint32_t merged = merged_size(header);
    header.msg_controllen = control_size_;
    const std::uint32_t length = message.msg_len;
    const std::uint32_t segment = merged == 0 ? length : std::min(merged, length);
    if ((header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0 || segment > mtu_ ||
        length > segment * kMaxSegments) {
        ++errors_;
        return out;
    }
    auto* const data = static_cast<std::byte*>(header.msg_iov->iov_base);
    if (segment < length) return split(data, length, segment, out);
    *out = {.data = data, .length = length};
    return out + 1;
}

Received* SocketReader::split(std::byte* data, std::uint32_t length, std::uint32_t segment,
                              Received* out) noexcept {
    const std::uint32_t count = (length + segment - 1) / segment;
    const std::size_t stride = round_up(segment, kAlignment);
    // From the last to the first, so that aligning one never overwrites another.
    for (std::uint32_t i = count; i-- > 0;) {
        const std::uint32_t offset = i * segment;
        const std::uint32_t size = std::min(segment, length - offset);
        std::byte* const aligned = data + i * stride;
        if (stride != segment) std::memmove(aligned, data + offset, size);
        out[i] = {.data = aligned, .length = size};
    }
    return out + count;
}

}  // namespace uct_ud::udp
