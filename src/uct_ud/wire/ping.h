// The packet by which two interfaces test a link between them, and tell each other their cards.
#pragma once

#include <optional>

#include "uct_ud/datapath/card.h"
#include "uct_ud/wire/format.h"

namespace uct_ud::wire {

/// An answer is a PING too. All have one size, so a stranger gets no more bytes than it sent.
struct Ping {
    /// The sender has left this link.
    static constexpr std::uint8_t kLeft = 1;
    /// The sender has just changed the links that it uses.
    static constexpr std::uint8_t kMoved = 2;

    std::uint8_t flags = 0;
    Stamp stamp;
    Stamp echo;
    std::uint64_t sender = 0;  ///< These two are incarnations.
    std::uint64_t target = 0;
    std::uint64_t token = 0;  ///< A secret of this link, to be echoed; 0 wants no answer.
    std::uint64_t echoed_token = 0;
    /// 0, or the same on both sides for connections that keep to one address of a listener.
    std::uint32_t network = 0;
    std::uint32_t version = 0;  ///< Of `cards`.
    Card to;                    ///< No id travels.
    Card from;
    boost::container::static_vector<Card, kMaxCards> cards;
};
inline constexpr std::size_t kCardSize = 24;
inline constexpr std::size_t kPingSize = 56 + (2 + kMaxCards) * kCardSize;
static_assert(kPingSize <= kMinMtu);

/// Requires kPingSize bytes at `at`.
void write_ping(std::byte* at, const Ping& ping) noexcept;
/// The cards get what the packet leaves out from `like`. Empty if it is malformed.
[[nodiscard]] std::optional<Ping> read_ping(std::span<const std::byte> packet,
                                            const DeviceAddress& like) noexcept;

/// What the start of a packet of ours tells of whom it was for.
struct Quote {
    Header header;
    /// Only one with a Hello, and a PING, have these. Their `header.psn` is a stamp.
    std::uint64_t sender = 0;
    std::uint64_t target = 0;
};
[[nodiscard]] std::optional<Quote> read_quote(std::span<const std::byte> start) noexcept;

}  // namespace uct_ud::wire
