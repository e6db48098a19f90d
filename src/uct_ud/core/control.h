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
[[nodiscard]] inline bool has_spare_offer(const Flow& flow) noexcept {
    const Engine& engine = flow.connection.engine;
    return engine.undecided_offer_count + flow.undecided_offer_count < engine.config.max_offers;
}

}  // namespace uct_ud
