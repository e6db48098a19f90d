#include "uct_ud/wire/query.h"

#include <algorithm>

namespace uct_ud::wire {
namespace {

constexpr std::size_t kTokenOffset = 8;
constexpr std::byte kOneAddress{1};

ListenerPacket start_packet(Type type, std::uint64_t token, std::uint64_t listener) noexcept {
    ListenerPacket packet{};
    store(packet.data(), first_word(type, kVersion, listener));
    store(&packet[kTokenOffset], token);
    return packet;
}

}  // namespace

ListenerPacket write_query(std::uint64_t token) noexcept {
    return start_packet(Type::kQuery, token, 0);
}

ListenerPacket write_referral(std::uint64_t token, const Address& iface, std::uint64_t listener,
                              bool has_one_address) noexcept {
    ListenerPacket packet = start_packet(Type::kReferral, token, listener);
    packet.back() = has_one_address ? kOneAddress : std::byte{};
    std::ranges::copy(iface.bytes(), &packet[kHeaderSize]);
    return packet;
}

std::optional<std::uint64_t> read_token(std::span<const std::byte> packet, Type type) noexcept {
    if (packet.size() != sizeof(ListenerPacket) ||
        load<std::uint8_t>(packet.data()) != static_cast<std::uint8_t>(type)) {
        return {};
    }
    return load<std::uint64_t>(&packet[kTokenOffset]);
}

std::uint64_t read_listener(std::span<const std::byte> packet) noexcept {
    return read_header(packet.data()).connection;
}

bool read_has_one_address(std::span<const std::byte> packet) noexcept {
    return (packet.back() & kOneAddress) != std::byte{};
}

Result<Address> read_referral(std::span<const std::byte> packet) noexcept {
    return Address::parse(packet.subspan(kHeaderSize));
}

}  // namespace uct_ud::wire
