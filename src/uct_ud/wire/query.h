// The two datagrams between a client and a listener. They are the same in every version.
#pragma once

#include <optional>

#include "uct_ud/address.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

/// Type u8, version u8, six zeros, token u64, and room for an address, which a query leaves zero.
/// Both have this one size, so a listener never sends more than it got.
using ListenerPacket = std::array<std::byte, kHeaderSize + kMaxAddressSize>;

[[nodiscard]] ListenerPacket write_query(std::uint64_t token) noexcept;
[[nodiscard]] ListenerPacket write_referral(std::uint64_t token, const Address& iface) noexcept;

/// Empty unless `packet` is a whole one of this type.
[[nodiscard]] std::optional<std::uint64_t> read_token(std::span<const std::byte> packet,
                                                      Type type) noexcept;
/// Requires a referral.
Result<Address> read_referral(std::span<const std::byte> packet) noexcept;

}  // namespace uct_ud::wire
