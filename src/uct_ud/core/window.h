// How much a flow may send, and posting what is in its window.
#pragma once

#include <algorithm>

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Packets that the path and the peer allow in flight.
[[nodiscard]] inline std::uint32_t send_limit(const Flow& flow) noexcept {
    return std::min<std::uint32_t>(flow.congestion.window(), flow.connection.credit);
}

/// Whether the protocol lets one more packet be in flight.
[[nodiscard]] inline bool may_post(const Flow& flow) noexcept {
    return flow.connection.handshake.established() && flow.paused_until == 0 &&
           flow.window.in_flight() < send_limit(flow);
}

/// Whether the window takes one more packet, with `extra` beyond what may be in flight.
[[nodiscard]] inline bool has_window_room(const Flow& flow, std::uint32_t extra = 0) noexcept {
    return flow.window.size() < send_limit(flow) + extra && flow.window.span() < wire::kMaxSpan;
}

/// Whether a new packet would be posted at once, rather than wait in the window.
[[nodiscard]] inline bool posts_at_once(const Flow& flow) noexcept {
    return flow.window.unsent() == 0 && may_post(flow);
}

/// For a window below one packet: holds back the one after that which was posted at `sent`.
inline void pause_from(Flow& flow, Nanos sent) noexcept {
    const Nanos longest = flow.connection.engine.peer_timeout() / 32;
    flow.paused_until = sent + std::min(flow.congestion.pause(), longest);
}

/// The operation is over when the peer has all that is in the window now.
inline void await_window(Flow& flow, Operation& operation) noexcept {
    operation.psn = flow.window.next();
    flow.awaiting_ack.push_back(operation);
}

/// What waits for a packet.
enum class Urgency : std::uint8_t {
    kNone,
    kCompletion,  ///< Its post is signaled.
    kAck,         ///< It also asks for an ACK at once.
};

/// Takes a packet whose body and length are set. Posts it if posts_at_once(), which then requires
/// Transmitter::can_post_data(). A bundle is left open if it is posted into a batch.
void enter_window(Flow& flow, Skb& skb, wire::Type type, HandlerId id, Urgency urgency) noexcept;
/// Posts the result of TxWindow::next_to_post(). Requires may_post() and room in the device.
void post_from_window(Flow& flow, Skb& skb) noexcept;

/// Sets Flow::quick_sends.
void allow_quick_sends(Flow& flow) noexcept;

}  // namespace uct_ud
