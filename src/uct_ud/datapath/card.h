// The places from which an interface sends, and at which it receives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "uct_ud/datapath/device_address.h"

namespace uct_ud {

/// The most cards that a peer is told of, and the most rails.
inline constexpr std::size_t kMaxCards = 6;
inline constexpr std::uint8_t kLastTier = 15;

/// Names a card for as long as it is there, and no other afterwards.
using CardId = std::uint32_t;
/// Leaves the choice to the datapath.
inline constexpr CardId kAnyCard = 0;

/// An RDMA port, or one address of a network interface.
struct Card {
    DeviceAddress address;  ///< Never packed.
    CardId id = kAnyCard;
    std::uint8_t device = 0;  ///< Below 16. Cards that share a cable have the same.
    std::uint8_t tier = 0;    ///< A card is used only while none of a lower tier works.

    bool operator==(const Card&) const = default;
};

struct Cards {
    std::vector<Card> all;  ///< The preferred ones first.
    std::uint32_t rails = 1;
    std::uint32_t version = 0;  ///< Grows when they, or their distances, may have changed.
};

/// For Config::rails, where Config::device has so many `names`.
[[nodiscard]] constexpr std::uint32_t count_rails(std::uint32_t setting,
                                                  std::size_t names) noexcept {
    return setting != 0 ? setting
                        : static_cast<std::uint32_t>(std::clamp<std::size_t>(names, 2, kMaxCards));
}

/// What decides the tier of a card.
struct Merit {
    std::uint64_t bits_per_second = 0;
    bool is_near = true;  ///< To the processors that this thread may run on.
};

/// Of one among `all`, which has an entry for each cable. Of equally fast cards the far ones come
/// second, if the near ones are enough for the `rails`.
[[nodiscard]] std::uint8_t tier_of(const Merit& card, std::span<const Merit> all,
                                   std::uint32_t rails) noexcept;

/// What ud_info says of a card among several, starting with "; ".
[[nodiscard]] const char* describe_tier(std::uint8_t tier, std::uint8_t best) noexcept;

}  // namespace uct_ud
