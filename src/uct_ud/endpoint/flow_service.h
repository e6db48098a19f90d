// Looking after flows: their timeouts, their control packets, their turns and their end.
#pragma once

#include "uct_ud/endpoint/keepalive.h"

namespace uct_ud {

class FlowService {
  public:
    FlowService(Port& port, Scheduler& scheduler, Endpoints& endpoints,
                Keepalive& keepalive) noexcept
        : port_{port}, scheduler_{scheduler}, endpoints_{endpoints}, keepalive_{keepalive} {}

    /// Runs no callback, and may free flows and connections. Returns whether it sent anything.
    bool visit_awake(Nanos now) noexcept;
    /// Has the next visit_awake() send every ACK that waits. Returns whether there may be any.
    bool hurry_acks() noexcept;
    /// One packet or pending request per turn, until the device or the pool runs out. Returns how
    /// many.
    unsigned give_turns() noexcept;

  private:
    void visit(Flow& flow, Nanos now) noexcept;
    void service(Flow& flow, Nanos now) noexcept;
    [[nodiscard]] Nanos drain(Flow& flow, Nanos now) noexcept;
    void reopen_receiver(Flow& flow) noexcept;
    [[nodiscard]] Nanos probe_timeout(Flow& flow, Liveness::Wait wait) const noexcept;
    [[nodiscard]] Nanos answer_due(Flow& flow) const noexcept;
    void watch_peer(Flow& flow, Nanos now) noexcept;
    void time_out(Flow& flow, Liveness::Verdict verdict) noexcept;
    void retire(Flow& flow, Nanos last_traffic, Nanos now) noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Endpoints& endpoints_;
    Keepalive& keepalive_;
};

}  // namespace uct_ud
