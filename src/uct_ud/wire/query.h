// The two datagrams between a client and a listener. They are the same in every version.
#pragma once

#include <optional>

#include "uct_ud/address.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

/// Type u8, version u8, listener u48, token u64, an address, and flags u8 at its end. A query has
/// no listener or address. Both have this one size, so a listener never sends more than it got.
using ListenerPacket = std::array<std::byte, kHeaderSize + kMaxAddressSize>;

[[nodiscard]] ListenerPacket write_query(std::uint64_t token) noexcept;
[[nodiscard]] ListenerPacket write_referral(std::uint64_t token, const Address& iface,
                                            std::uint64_t listener = 0,
                                            bool has_one_address = false) noexcept;

/// Empty unless `packet` is a whole one of this type.
[[nodiscard]] std::optional<std::uint64_t> read_token(std::span<const std::byte> packet,
                                                      Type type) noexcept;
/// These require a referral. A listener draws its id when it opens.
[[nodiscard]] std::uint64_t read_listener(std::span<const std::byte> packet) noexcept;
/// Whether the listener is bound to one address, and not to all of its host's.
[[nodiscard]] bool read_has_one_address(std::span<const std::byte> packet) noexcept;
Result<Address> read_referral(std::span<const std::byte> packet) noexcept;

}  // namespace uct_ud::wire
