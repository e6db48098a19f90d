#include "uct_ud/datapath/card.h"

#include <algorithm>

namespace uct_ud {

std::uint8_t tier_of(const Merit& card, std::span<const Merit> all, std::uint32_t rails) noexcept {
    std::uint32_t faster = 0;
    std::uint32_t near_equals = 0;
    for (const Merit& other : all) {
        const bool is_first_of_its_speed =
            &*std::ranges::find(all, other.bits_per_second, &Merit::bits_per_second) == &other;
        faster += is_first_of_its_speed && other.bits_per_second > card.bits_per_second ? 1 : 0;
        near_equals += other.is_near && other.bits_per_second == card.bits_per_second ? 1 : 0;
    }
    const std::uint32_t far = !card.is_near && near_equals >= rails ? 1 : 0;
    return static_cast<std::uint8_t>(std::min<std::uint32_t>(2 * faster + far, kLastTier - 1));
}

const char* describe_tier(std::uint8_t tier, std::uint8_t best) noexcept {
    if (tier == best) return "; a rail, as one of the fastest and nearest cards";
    return tier / 2 == best / 2 ? "; a spare, as it is further from this process than the rails"
                                : "; a spare, as it is slower than the rails";
}

}  // namespace uct_ud
