// Sending control packets. They are built from the state each time, and hold no buffer between.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Sends the one control packet that the flow has asked for, if any, else a plain ACK if
/// `ack_is_due`. Returns false if the device has no room.
bool send_control(Flow& flow, bool ack_is_due) noexcept;

/// Answers a packet that has a Hello, keeping no state. Best effort: the peer asks again.
void send_reset(Engine& engine, const wire::Control& to, wire::Reason reason) noexcept;

/// Whether the peer's messages may take one more receive buffer or offer.
[[nodiscard]] inline bool has_spare_buffer(const Connection& connection) noexcept {
    return connection.engine.spare.available() > connection.kept_buffers;
}
/// `ahead` packets come first, and may be offers too. Answers that cannot be sent take memory as
/// well, but get a limit of their own: sharing one, two peers could hold each other back for ever.
[[nodiscard]] inline bool has_spare_offer(const Flow& flow, std::size_t ahead = 0) noexcept {
    const Engine& engine = flow.connection.engine;
    const std::size_t limit = engine.config.max_offers;
    return engine.undecided_offer_count + flow.undecided_offer_count + 2 * ahead < limit &&
           flow.unsent_answers < std::max<std::size_t>(limit, wire::kMaxSpan);
}

}  // namespace uct_ud
