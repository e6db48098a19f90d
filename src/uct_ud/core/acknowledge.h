// What an acknowledgement from the peer does to the sender.
#pragma once

#include "uct_ud/core/engine.h"

namespace uct_ud {

/// Both require TxWindow::is_possible(ack).
void on_piggybacked_ack(Flow& flow, Psn ack) noexcept;
/// The case of that which a reply to a request brings. Takes any ack, and returns false, having
/// done nothing, for any other case.
[[nodiscard]] inline bool try_ack_of_only_packet(Flow& flow, Psn ack) noexcept {
    if (!flow.awaiting_ack.empty() || !flow.pending.empty() || !flow.window.drop_only_packet(ack)) {
        return false;
    }
    flow.congestion.on_delivered(1);
    flow.liveness.on_progress();
    wake(flow);
    return true;
}
void on_report(Flow& flow, Psn ack, const wire::Report& report) noexcept;

void detect_losses(Flow& flow, Nanos now) noexcept;
/// Finishes the operations whose packets the peer has.
void complete_acknowledged(Flow& flow) noexcept;

}  // namespace uct_ud
