// The packets of a path that is narrower than the links: fragments, and the probes of its MTU.
#pragma once

#include <optional>

#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

/// Follows a copy of the packet's header: type u8, three zeros, offset u16, total u16. The bytes
/// come after it.
struct Fragment {
    Type type = Type::kMessage;  ///< The packet's.
    std::size_t offset = 0;      ///< In the packet's body.
    std::size_t total = 0;       ///< The size of that body.
};
inline constexpr std::size_t kFragmentOverhead = kHeaderSize + 8;
/// Every fragment but the last holds a multiple of this.
inline constexpr std::size_t kFragmentUnit = 32;

/// How many bytes of a body fit a fragment on a path with this MTU.
[[nodiscard]] constexpr std::size_t fragment_room(std::size_t mtu) noexcept {
    return (mtu - kFragmentOverhead) / kFragmentUnit * kFragmentUnit;
}

/// Writes kFragmentOverhead bytes. `header` is the packet's.
inline void write_fragment(std::byte* at, Header header, std::size_t offset,
                           std::size_t total) noexcept {
    store(at + kHeaderSize, std::uint32_t{static_cast<std::uint8_t>(header.type)});
    store(at + kHeaderSize + 4, static_cast<std::uint16_t>(offset));
    store(at + kHeaderSize + 6, static_cast<std::uint16_t>(total));
    header.type = Type::kFragment;
    write_header(at, header);
}

/// Empty if it is malformed.
[[nodiscard]] inline std::optional<Fragment> read_fragment(
    std::span<const std::byte> datagram) noexcept {
    if (datagram.size() <= kFragmentOverhead) return std::nullopt;
    const std::byte* const at = &datagram[kHeaderSize];
    const Fragment fragment{static_cast<Type>(load<std::uint8_t>(at)), load<std::uint16_t>(at + 4),
                            load<std::uint16_t>(at + 6)};
    const std::size_t end = fragment.offset + datagram.size() - kFragmentOverhead;
    const bool valid = fragment.type >= Type::kMessage && is_sequenced(fragment.type) &&
                       fragment.type != Type::kFragment &&
                       fragment.total <= kMaxMtu - kHeaderSize && end <= fragment.total &&
                       fragment.offset % kFragmentUnit == 0 &&
                       (end == fragment.total || end % kFragmentUnit == 0);
    return valid ? std::optional{fragment} : std::nullopt;
}

/// Writes `probe.size` bytes: a header with the round in place of the PSN, and zeros.
inline void write_mtu_probe(std::byte* at, ConnectionId connection, MtuProbe probe) noexcept {
    write_header(at, {.type = Type::kMtuProbe,
                      .handler = kVersion,
                      .connection = connection,
                      .psn = Psn{probe.round}});
    std::memset(at + kHeaderSize, 0, probe.size - kHeaderSize);
}

/// Empty if it is malformed.
[[nodiscard]] inline std::optional<MtuProbe> read_mtu_probe(const Header& header,
                                                            std::size_t size) noexcept {
    if (header.stamped || header.resent || header.handler != kVersion || size < kMinMtu ||
        size > kMaxMtu) {
        return std::nullopt;
    }
    return MtuProbe{static_cast<std::uint16_t>(size), static_cast<std::uint16_t>(header.psn.raw())};
}

}  // namespace uct_ud::wire
