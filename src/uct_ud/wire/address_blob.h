// The bytes behind an Address.
#pragma once

#include "uct_ud/address.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

struct AddressFields {
    Identity identity;
    ConnectionId connection = 0;  ///< 0 in the address of an interface.
    Psn first_psn;
};

/// "UD", version u8, size u8, identity 40, connection u64, first PSN u32, checksum u32.
inline constexpr std::size_t kAddressSize = 60;

[[nodiscard]] Address to_address(const AddressFields& fields) noexcept;
Result<AddressFields> read_address(std::span<const std::byte> bytes) noexcept;

}  // namespace uct_ud::wire
