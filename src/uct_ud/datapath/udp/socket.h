// Opening and sizing the socket.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>

#include "common/file_descriptor.h"
#include "uct_ud/config.h"
#include "uct_ud/datapath/udp/binding.h"

namespace uct_ud::udp {

class SocketAddress {
  public:
    SocketAddress() = default;
    /// `family` is the socket's. `scope` is the interface index, which only a link-local address
    /// needs.
    SocketAddress(int family, const IpAddress& ip, std::uint32_t scope) noexcept;

    /// The port is at the same place in both families.
    void set_port(std::uint32_t port) noexcept {
        storage_.sin6_port = htons(static_cast<std::uint16_t>(port));
    }
    [[nodiscard]] std::uint16_t port() const noexcept { return ntohs(storage_.sin6_port); }
    [[nodiscard]] IpAddress ip() const noexcept;
    [[nodiscard]] sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage_); }
    [[nodiscard]] socklen_t size() const noexcept {
        return storage_.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    }

  private:
    sockaddr_in6 storage_{};
};

/// These two are in bytes as the kernel charges them.
[[nodiscard]] std::uint64_t send_buffer_of(int fd) noexcept;
[[nodiscard]] std::uint64_t queued_bytes(int fd) noexcept;

/// Bound, non-blocking, closed on exec, set to refuse a datagram rather than fragment it, and to
/// queue the errors that ICMP reports.
struct Socket {
    static Result<Socket> open(const Binding& binding, const Config& config);

    [[nodiscard]] bool speaks(const IpAddress& ip) const noexcept {
        return is_ipv4(ip) ? has_ipv4 : family == AF_INET6;
    }
    /// False if the system refuses. May throw std::bad_alloc.
    [[nodiscard]] bool admit_only(const Admission& admission) const;
    /// Another socket that sends from the same address and port, and receives nothing. Not valid if
    /// the system refuses.
    [[nodiscard]] FileDescriptor open_twin() const noexcept;
    /// The same, but from another port. Two thirds of the host's ephemeral ports qualify.
    [[nodiscard]] FileDescriptor open_sender() const noexcept;

    FileDescriptor fd;
    int family = AF_INET;
    bool has_ipv4 = false;
    int traffic_class = 0;
    SocketAddress bound;
    std::uint32_t mtu = 0;
    std::uint64_t send_buffer = 0;  ///< In bytes as the kernel charges them.
    /// Full datagrams that the receive buffer holds, up to Config::rx_queue_depth.
    std::uint32_t rx_depth = 0;
    std::uint32_t rx_capacity = 0;  ///< The most that it holds of the smallest.
    bool segments_sends = false;    ///< GSO
    bool merges_receives = false;   ///< GRO
};

}  // namespace uct_ud::udp
