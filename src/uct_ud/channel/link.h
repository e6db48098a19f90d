// What the two directions of a channel have in common.
#pragma once

#include "uct_ud/channel/peer.h"
#include "uct_ud/channel/scheduler.h"
#include "uct_ud/port/port.h"
#include "uct_ud/protocol/liveness.h"
#include "uct_ud/protocol/pulse.h"

namespace uct_ud {

class Link : public Task {
  public:
    Link(Port& port, Scheduler& scheduler, Peer& peer) noexcept
        : port_{port}, scheduler_{scheduler}, peer_{peer} {}
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

    [[nodiscard]] Port& port() const noexcept { return port_; }
    [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }
    [[nodiscard]] Peer& peer() const noexcept { return peer_; }
    [[nodiscard]] Lifecycle& lifecycle() const noexcept { return peer_.lifecycle(); }

    void wake() noexcept { scheduler_.wake(*this); }
    void defer() noexcept { scheduler_.defer(*this); }
    /// A packet was lost, or seems so.
    void on_loss() noexcept { scheduler_.rounds().on_loss(port_.traffic()); }
    void wake_now() noexcept { scheduler_.wake_now(*this); }

  protected:
    [[nodiscard]] Pulse& pulse() noexcept { return pulse_; }

  private:
    Pulse pulse_;
    Port& port_;
    Scheduler& scheduler_;
    Peer& peer_;
};

}  // namespace uct_ud
