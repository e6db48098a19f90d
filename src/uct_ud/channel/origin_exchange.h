// Sees to it that each end learns the other's Origin, though the handshake may end without it.
#pragma once

#include "uct_ud/channel/peer.h"

namespace uct_ud {

class OriginExchange {
  public:
    explicit OriginExchange(const Peer& peer) noexcept
        : wants_{!peer.process().is_named()}, owes_{false} {}

    /// Whether control packets need write().
    [[nodiscard]] bool is_unsettled() const noexcept { return wants_ || owes_; }
    /// For a packet that has its report. `own` is our encoded Origin.
    [[gnu::cold]] void write(wire::Control& control, const Peer& peer,
                             const std::byte* own) noexcept {
        if (wants_) control.report.flags |= wire::Report::kWantsOrigin;
        if (!owes_ || !control.report.sack.empty() || peer.lifecycle().cause() == Cause::kRejected)
            return;
        control.origin = own;
        owes_ = false;
    }

    /// Whether a packet needs read().
    [[nodiscard]] static bool concerns(const wire::Report& report) noexcept {
        return (report.flags & (wire::Report::kHasOrigin | wire::Report::kWantsOrigin)) != 0;
    }
    /// For a packet of the partner. Returns whether to answer at once. One that has an Origin gets
    /// no answer for its question, or two ends without memory would never rest.
    [[nodiscard, gnu::cold]] bool read(const wire::Control& control, Peer& peer) noexcept {
        if (wants_ && control.origin != nullptr)
            wants_ = !peer.name(wire::read_origin(control.origin));
        const bool asks = (control.report.flags & wire::Report::kWantsOrigin) != 0;
        owes_ |= asks;
        return asks && control.origin == nullptr && peer.lifecycle().is_connected();
    }

  private:
    bool wants_ : 1;
    bool owes_ : 1;
};

}  // namespace uct_ud
