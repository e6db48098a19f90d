// What an acknowledgement from the peer does to the sender.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Both require TxWindow::is_possible(ack).
void on_piggybacked_ack(Flow& flow, Psn ack) noexcept;
void on_report(Flow& flow, Psn ack, const wire::Report& report) noexcept;

void detect_losses(Flow& flow, Nanos now) noexcept;
/// Finishes the operations whose packets the peer has.
void complete_acknowledged(Flow& flow) noexcept;

}  // namespace uct_ud
