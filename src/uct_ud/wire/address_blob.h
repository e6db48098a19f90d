// The bytes behind an Address.
#pragma once

#include "uct_ud/address.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

struct AddressFields {
    Identity identity;
    ConnectionId connection = 0;  ///< 0 in the address of an interface.
    Psn first_psn;
    std::uint32_t pid = 0;  ///< To name a peer that never answers. Linux has none above 2^22.
};

/// "UD", version u8, size u8, identity 40, connection u48, first PSN u32, pid u24, checksum u24.
inline constexpr std::size_t kAddressSize = 60;

[[nodiscard]] Address to_address(const AddressFields& fields) noexcept;
Result<AddressFields> read_address(std::span<const std::byte> bytes) noexcept;

}  // namespace uct_ud::wire
