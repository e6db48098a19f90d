// Large messages: an offer, an answer, and then the segments in the order of the answers.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

// The sender.
Status send_large(Connection& connection, HandlerId id, std::span<const std::byte> header,
                  const RegisteredBytes& payload, Completion* completion) noexcept;
/// Returns false if the peer may not say that.
[[nodiscard]] bool on_answer(Flow& flow, const wire::Transfer& answer) noexcept;
/// Requires an accepted transfer, and room for a packet in the window and the device.
void send_segment(Flow& flow) noexcept;
/// Cancels the transfers that the peer has not answered.
void withdraw_offers(Flow& flow) noexcept;
void abandon_outgoing(Flow& flow, Status status) noexcept;

// The receiver.
/// Null if there is no memory.
[[nodiscard]] Offer* make_offer(Flow& flow, const wire::Transfer& transfer) noexcept;
Status accept_offer(IncomingTransfer& offer, std::span<std::byte> buffer,
                    Completion& completion) noexcept;
void decline_offer(IncomingTransfer& offer) noexcept;
/// Requires an offer to answer, and room for a packet in the window and the device.
void send_answer(Flow& flow) noexcept;
/// Returns false if the peer may not send that.
[[nodiscard]] bool on_segment(Flow& flow, std::span<const std::byte> bytes) noexcept;
void abandon_incoming(Flow& flow, Status status) noexcept;

}  // namespace uct_ud
