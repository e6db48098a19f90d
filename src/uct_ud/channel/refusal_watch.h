// Finds out that a peer's host says that its port is closed.
#pragma once

#include "uct_ud/channel/sender.h"

namespace uct_ud {

class RefusalWatch {
  public:
    /// For a peer that has been silent for a while. Requires a way.
    void look(Port& port, const Peer& peer, Sender& sender, Nanos now) noexcept;
    /// When to give the peer up, or kNever.
    [[nodiscard]] Nanos deadline(const Peer& peer, const Liveness& liveness) noexcept;

  private:
    Nanos refused_at_ = kNever;
};

}  // namespace uct_ud
