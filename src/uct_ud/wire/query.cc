#include "uct_ud/wire/query.h"

#include <algorithm>

namespace uct_ud::wire {
namespace {

constexpr std::size_t kTokenOffset = 8;

ListenerPacket start_packet(Type type, std::uint64_t token) noexcept {
    ListenerPacket packet{};
    store(packet.data(), first_word(type, kVersion, 0));
    store(&packet[kTokenOffset], token);
    return packet;
}

}  // namespace

ListenerPacket write_query(std::uint64_t token) noexcept {
    return start_packet(Type::kQuery, token);
}

ListenerPacket write_referral(std::uint64_t token, const Address& iface) noexcept {
    ListenerPacket packet = start_packet(Type::kReferral, token);
    std::ranges::copy(iface.bytes(), &packet[kHeaderSize]);
    return packet;
}

std::optional<std::uint64_t> read_token(std::span<const std::byte> packet, Type type) noexcept {
    if (packet.size() != sizeof(ListenerPacket) ||
        first_word_without_handler(packet.data()) != first_word(type, 0, 0)) {
        return {};
    }
    return load<std::uint64_t>(&packet[kTokenOffset]);
}

Result<Address> read_referral(std::span<const std::byte> packet) noexcept {
    return Address::parse(packet.subspan(kHeaderSize));
}

}  // namespace uct_ud::wire
