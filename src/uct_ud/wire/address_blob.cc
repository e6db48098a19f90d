#include "uct_ud/wire/address_blob.h"

#include <algorithm>

namespace uct_ud {
namespace wire {
namespace {

constexpr std::uint16_t kMagic = 'U' | 'D' << 8U;
constexpr std::size_t kChecksumOffset = kAddressSize - 3;
constexpr std::uint32_t kLow24Bits = 0xff'ffff;

std::uint32_t checksum(const std::byte* blob) noexcept {
    return static_cast<std::uint32_t>(hash_bytes({blob, kChecksumOffset})) & kLow24Bits;
}

void store_u24(std::byte* at, std::uint32_t value) noexcept {
    store(at, static_cast<std::uint16_t>(value));
    store(at + 2, static_cast<std::uint8_t>(value >> 16U));
}

std::uint32_t load_u24(const std::byte* at) noexcept {
    return load<std::uint16_t>(at) | std::uint32_t{load<std::uint8_t>(at + 2)} << 16U;
}

}  // namespace

Address to_address(const AddressFields& fields) noexcept {
    std::array<std::byte, kAddressSize> blob{};
    store(blob.data(), kMagic);
    store(&blob[2], kVersion);
    store(&blob[3], std::uint8_t{kAddressSize});
    write_identity(&blob[4], fields.identity);
    store(&blob[44], fields.connection);
    store(&blob[50], fields.first_psn.raw());
    store_u24(&blob[54], fields.pid);
    store_u24(&blob[kChecksumOffset], checksum(blob.data()));
    const Result<Address> address = Address::parse(blob);
    return address ? *address : Address{};
}

Result<AddressFields> read_address(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() < 4 || load<std::uint16_t>(bytes.data()) != kMagic) {
        return Error{Status::kInvalidArgument,
                     "these %zu bytes are not a uct_ud address: pass the bytes of the peer's "
                     "address() unchanged",
                     bytes.size()};
    }
    if (const auto version = load<std::uint8_t>(&bytes[2]); version != kVersion) {
        return Error{Status::kVersionMismatch,
                     "the peer's address has protocol version %u and this library speaks version "
                     "%u: use the same release of uct_ud on both sides",
                     version, kVersion};
    }
    AddressFields fields;
    if (bytes.size() < kAddressSize || load<std::uint8_t>(&bytes[3]) != kAddressSize ||
        load_u24(&bytes[kChecksumOffset]) != checksum(bytes.data()) ||
        !read_identity(&bytes[4], fields.identity)) {
        return Error{Status::kInvalidArgument,
                     "the address is cut short or damaged (got %zu bytes): pass all %zu bytes of "
                     "the peer's address() unchanged",
                     bytes.size(), kAddressSize};
    }
    fields.connection = load<std::uint64_t>(&bytes[44]) & kConnectionIdMask;
    fields.first_psn = Psn{load<std::uint32_t>(&bytes[50])};
    fields.pid = load_u24(&bytes[54]);
    return fields;
}

}  // namespace wire

Result<Address> Address::parse(std::span<const std::byte> bytes) noexcept {
    if (const auto fields = wire::read_address(bytes); !fields) return fields.error();
    Address address;
    address.size_ = wire::kAddressSize;
    std::copy_n(bytes.begin(), address.size_, address.bytes_.begin());
    return address;
}

std::uint64_t Address::iface_id() const noexcept { return wire::load<std::uint64_t>(&bytes_[36]); }

std::string Address::to_string() const {
    const auto fields = wire::read_address(bytes());
    return fields ? describe(fields->identity.device).data() : "no address";
}

}  // namespace uct_ud
