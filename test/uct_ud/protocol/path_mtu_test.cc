// The search for a path's MTU, against a hop of a given size.
#include <gtest/gtest.h>

#include "uct_ud/protocol/path_mtu.h"

namespace uct_ud {
namespace {

constexpr std::uint32_t kLinkMtu = 4096;
constexpr Psn kStuckPacket{7};

/// Resends one large packet, and answers the largest probe of one round that passes the hop.
void resend_over(PathMtu& path, std::uint32_t hop) {
    if (!path.has_probe()) path.on_resend(kStuckPacket, kLinkMtu, kLinkMtu);
    std::optional<wire::MtuProbe> largest;
    while (path.has_probe()) {
        const wire::MtuProbe probe = path.take_probe();
        if (!largest && probe.size <= hop) largest = probe;
    }
    if (largest) path.on_answer(*largest, kStuckPacket);
}

TEST(PathMtu, FindsAHopThatNarrowsAgainDuringTheSearch) {
    PathMtu path{0, 0};
    for (int resend = 0; resend < 4; ++resend) resend_over(path, 3000);
    ASSERT_TRUE(path.has_probe()) << "the second sweep is due";
    for (int resend = 0; resend < 20 && (path.narrowed() == 0 || path.has_probe()); ++resend) {
        resend_over(path, 1400);
    }
    EXPECT_GT(path.narrowed(), 1400 - 32);
    EXPECT_LE(path.narrowed(), 1400);
}

}  // namespace
}  // namespace uct_ud
