#include "uct_ud/wire/address_blob.h"

#include <algorithm>

namespace uct_ud {
namespace wire {
namespace {

constexpr std::uint16_t kMagic = 'U' | 'D' << 8U;
constexpr std::size_t kChecksumOffset = kAddressSize - 4;

std::uint32_t checksum(const std::byte* blob) noexcept {
    return static_cast<std::uint32_t>(hash_bytes({blob, kChecksumOffset}));
}

}  // namespace

Address to_address(const AddressFields& fields) noexcept {
    std::array<std::byte, kAddressSize> blob{};
    store(blob.data(), kMagic);
    store(&blob[2], kVersion);
    store(&blob[3], std::uint8_t{kAddressSize});
    write_identity(&blob[4], fields.identity);
    store(&blob[44], fields.connection);
    store(&blob[52], fields.first_psn.raw());
    store(&blob[kChecksumOffset], checksum(blob.data()));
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
        load<std::uint32_t>(&bytes[kChecksumOffset]) != checksum(bytes.data()) ||
        !read_identity(&bytes[4], fields.identity) ||
        load<std::uint64_t>(&bytes[44]) >> kConnectionIdBits != 0) {
        return Error{Status::kInvalidArgument,
                     "the address is cut short or damaged (got %zu bytes): pass all %zu bytes of "
                     "the peer's address() unchanged",
                     bytes.size(), kAddressSize};
    }
    fields.connection = load<std::uint64_t>(&bytes[44]);
    fields.first_psn = Psn{load<std::uint32_t>(&bytes[52])};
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
