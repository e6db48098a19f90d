#include "uct_ud/wire/ping.h"

namespace uct_ud::wire {
namespace {

constexpr std::size_t kFirstCard = 56;

void write_card(std::byte* at, const Card& card) noexcept {
    std::memcpy(at, card.address.host.data(), card.address.host.size());
    store(at + 16, card.address.port);
    store(at + 20, card.address.lid);
    store(at + 22, card.address.flags);
    store(at + 23, static_cast<std::uint8_t>(card.device << 4U | card.tier));
}

Card read_card(const std::byte* at, const DeviceAddress& like) noexcept {
    constexpr unsigned kOfPort = DeviceAddress::kNeedsGrh | DeviceAddress::kLmcMask
                                                                << DeviceAddress::kLmcShift;
    const auto rank = load<std::uint8_t>(at + 23);
    Card card{.address = like,
              .device = static_cast<std::uint8_t>(rank >> 4U),
              .tier = static_cast<std::uint8_t>(rank & kLastTier)};
    std::memcpy(card.address.host.data(), at, card.address.host.size());
    card.address.port = load<std::uint32_t>(at + 16);
    if (like.link == LinkKind::kUdp) return card;
    card.address.lid = load<std::uint16_t>(at + 20);
    card.address.flags = load<std::uint8_t>(at + 22) & kOfPort;
    return card;
}

}  // namespace

void write_ping(std::byte* at, const Ping& ping) noexcept {
    std::memset(at, 0, kPingSize);
    write_header(at, kind_of(Type::kPing, kVersion), 0, Psn{ping.stamp.raw()},
                 Psn{ping.echo.raw()});
    store(at + 2, ping.flags);
    store(at + 3, static_cast<std::uint8_t>(ping.cards.size()));
    store(at + 16, ping.sender);
    store(at + 24, ping.target);
    store(at + 32, ping.token);
    store(at + 40, ping.echoed_token);
    store(at + 48, ping.network);
    store(at + 52, ping.version);
    write_card(at += kFirstCard, ping.to);
    write_card(at += kCardSize, ping.from);
    for (const Card& card : ping.cards) write_card(at += kCardSize, card);
}

std::optional<Ping> read_ping(std::span<const std::byte> packet,
                              const DeviceAddress& like) noexcept {
    if (packet.size() != kPingSize) return {};
    const std::byte* at = packet.data();
    const std::size_t count = load<std::uint8_t>(at + 3);
    if (load<Kind>(at) != kind_of(Type::kPing, kVersion) || count > kMaxCards) return {};
    Ping ping{.flags = load<std::uint8_t>(at + 2),
              .stamp = Stamp{read_psn(at).raw()},
              .echo = Stamp{read_ack(at).raw()},
              .sender = load<std::uint64_t>(at + 16),
              .target = load<std::uint64_t>(at + 24),
              .token = load<std::uint64_t>(at + 32),
              .echoed_token = load<std::uint64_t>(at + 40),
              .network = load<std::uint32_t>(at + 48),
              .version = load<std::uint32_t>(at + 52),
              .to = read_card(at + kFirstCard, like),
              .from = read_card(at + kFirstCard + kCardSize, like)};
    for (std::size_t i = 0; i < count; ++i)
        ping.cards.push_back(read_card(at + kFirstCard + (2 + i) * kCardSize, like));
    return ping;
}

std::optional<Quote> read_quote(std::span<const std::byte> start) noexcept {
    if (start.size() < kHeaderSize) return {};
    const std::byte* const at = start.data();
    const Header header = read_header(at);
    if (is_sequenced(header.type)) return Quote{header};
    if (start.size() < kHeaderSize + kHelloSize) return {};
    if (header.type == Type::kPing)
        return Quote{header, load<std::uint64_t>(at + 16), load<std::uint64_t>(at + 24)};
    if (header.type < Type::kAckRequest || header.type > Type::kClose) return {};
    return Quote{header, load<std::uint64_t>(at + kHeaderSize + 32),
                 load<std::uint64_t>(at + kHeaderSize + 64)};
}

}  // namespace uct_ud::wire
