// Addresses, which peers exchange out of band as bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "uct_ud/status.h"

namespace uct_ud {

/// No address of this or a later release is longer.
inline constexpr std::size_t kMaxAddressSize = 64;

/// Names one opening of an interface, or one endpoint of it. An interface that is opened again
/// has a new address, even on the same port. All interface addresses have the same size.
class Address {
  public:
    /// An empty address, which nothing can connect to.
    Address() = default;

    /// Fails with kVersionMismatch or kInvalidArgument. Bytes after the address are ignored.
    UCTUD_EXPORT static Result<Address> parse(std::span<const std::byte> bytes) noexcept;

    [[nodiscard]] std::span<const std::byte> bytes() const& noexcept {
        return {bytes_.data(), size_};
    }
    std::span<const std::byte> bytes() const&& = delete;

    /// For people, such as "udp 127.0.0.1:7000". May throw std::bad_alloc.
    [[nodiscard]] UCTUD_EXPORT std::string to_string() const;

    /// The same for all addresses of one opening of an interface and of its endpoints, which may
    /// differ as the host's network changes; 0 if empty. Keep it as secret as the address.
    [[nodiscard]] UCTUD_EXPORT std::uint64_t iface_id() const noexcept;

    bool operator==(const Address&) const = default;

  private:
    std::array<std::byte, kMaxAddressSize> bytes_{};
    std::size_t size_ = 0;
};

}  // namespace uct_ud
