// Why a connection ends, and what that means to the user and to the peer.
#pragma once

#include "uct_ud/status.h"
#include "uct_ud/wire/format.h"

namespace uct_ud {

/// Lower layers return one of these, and Endpoints::end() acts on it.
enum class [[nodiscard]] Cause : std::uint8_t {
    kNone,
    kClosed,
    kAbandoned,  ///< Closed, with accepted data given up.
    kCanceled,
    kRejected,
    kDrained,  ///< Closed, after all that it took had been handled.
    kListenerUnreachable,
    kListenerSilent,
    kListenerVersion,
    kNeverAnswered,
    kWentSilent,
    kBlackHole,
    kNoRoute,
    kPortClosed,
    kNoHandler,
    kBadPacket,
    kNoMemory,
    kDeviceDead,
    kBothClosing,  ///< Each side would wait for the other to take its data.
    kPeerClosed,
    kPeerAbandoned,
    kPeerRejected,
    kPeerDrained,
    kPeerNoMemory,
    kPeerForgot,
    kPeerGaveUp,
    kPeerRestarted,
    kPeerVersion,
    kPeerRefused,
    kPeerNoHandler,
    kPeerBadPacket,
};

[[nodiscard]] Status status_of(Cause cause) noexcept;
/// Whether the user asked for it, and so needs no report.
[[nodiscard]] bool is_wanted(Cause cause) noexcept;
/// Whether it came of silence, on this side or the other.
[[nodiscard]] bool is_lapse(Cause cause) noexcept;
/// Whether the peer can learn of it only from our CLOSE.
[[nodiscard]] bool is_ours_to_announce(Cause cause) noexcept;
[[nodiscard]] wire::Reason reason_to_tell(Cause cause) noexcept;
Cause cause_told(wire::Reason reason) noexcept;

}  // namespace uct_ud
