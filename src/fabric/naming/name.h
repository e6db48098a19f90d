// The bytes by which a program names an endpoint: its address, or a host and port where it can be
// asked for that.
#pragma once

#include <netinet/in.h>
#include <rdma/fabric.h>

#include <array>
#include <optional>
#include <string>

#include "uct_ud/address.h"

namespace uct_ud::fabric {

/// An address or a sockaddr, padded with zeros. All zeros is an endpoint that is not open yet.
using Name = std::array<std::byte, kMaxAddressSize>;

[[nodiscard]] constexpr bool is_socket_format(std::uint32_t format) noexcept {
    return format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
}

/// How much of a Name the program sees.
[[nodiscard]] constexpr std::size_t name_size(std::uint32_t format) noexcept {
    if (format == FI_SOCKADDR_IN6) return sizeof(sockaddr_in6);
    return is_socket_format(format) ? sizeof(sockaddr_in) : sizeof(Name);
}

[[nodiscard]] Name make_name(const void* bytes, std::size_t size) noexcept;
[[nodiscard]] inline Name make_name(const Address& address) noexcept {
    return make_name(address.bytes().data(), address.bytes().size());
}
/// Copies as much as fits in `*room` bytes, and sets `*room` to the size. False if it was cut.
bool give_name(const Name& name, std::uint32_t format, void* to, std::size_t* room) noexcept;

/// An IP address and a port.
class Location {
  public:
    /// Nothing if the name is no sockaddr.
    [[nodiscard]] static std::optional<Location> parse(const Name& name) noexcept;
    /// A null `node` is the wildcard with FI_SOURCE in `flags`, else the loopback. Where `format`
    /// allows both IP versions, a host prefers IPv4 and the wildcard takes both.
    [[nodiscard]] static Result<Location> look_up(const char* node, const char* service,
                                                  std::uint64_t flags,
                                                  std::uint32_t format) noexcept;

    [[nodiscard]] Name name() const noexcept { return make_name(&address_, size()); }
    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&address_);
    }
    [[nodiscard]] bool is_ipv4() const noexcept { return address_.sin6_family == AF_INET; }
    [[nodiscard]] socklen_t size() const noexcept {
        return is_ipv4() ? sizeof(sockaddr_in) : sizeof address_;
    }
    /// Both families keep it in the same place.
    [[nodiscard]] std::uint16_t port() const noexcept { return ntohs(address_.sin6_port); }
    /// An IPv4 address lies where IPv6 has its flow label.
    [[nodiscard]] bool is_wildcard() const noexcept {
        return is_ipv4() ? address_.sin6_flowinfo == INADDR_ANY
                         : IN6_IS_ADDR_UNSPECIFIED(&address_.sin6_addr);
    }
    /// 0 if a UDP socket can be bound to it, or the negative errno.
    [[nodiscard]] int check_binding() const noexcept;
    void set_port(std::uint16_t port) noexcept { address_.sin6_port = htons(port); }
    /// May throw std::bad_alloc.
    [[nodiscard]] std::string to_string() const;

  private:
    sockaddr_in6 address_{};
};

}  // namespace uct_ud::fabric
