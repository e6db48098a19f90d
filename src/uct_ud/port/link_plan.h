// Which of our cards to pair with which of a peer's.
#pragma once

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// One card of ours and one of the peer's.
struct Pair {
    [[nodiscard]] unsigned tier() const noexcept { return unsigned{local_tier} + remote.tier; }
    [[nodiscard]] bool joins(CardId card, const DeviceAddress& address) const noexcept {
        return local == card && is_same_card(remote.address, address) &&
               remote.address.port == address.port;
    }

    Card remote;
    CardId local = kAnyCard;
    std::uint8_t local_device = 0;
    std::uint8_t local_tier = 0;
    std::uint8_t distance = 0;
};

inline constexpr std::size_t kMostPlanned = 8;
using Plan = boost::container::static_vector<Pair, kMostPlanned>;

/// Each of `remotes` that may be within reach with its nearest card, the nearest pair first; then
/// each with its second nearest.
[[nodiscard]] Plan plan_links(Datapath& datapath, std::span<const Card> remotes) noexcept;
/// The same for what an address tells of.
[[nodiscard]] Plan plan_links(Datapath& datapath, const DeviceAddress& peer) noexcept;
/// For a packet from `remote` to the address `to`. If that is no card's, the nearest serves.
[[nodiscard]] Pair pair_with(Datapath& datapath, const Card& remote,
                             const DeviceAddress* to) noexcept;

/// Those that an address tells of. It does not tell their tiers.
[[nodiscard]] boost::container::static_vector<Card, kMaxCards> cards_of(
    const DeviceAddress& peer) noexcept;

}  // namespace uct_ud
