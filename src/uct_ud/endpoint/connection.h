// What an endpoint keeps even while it is idle. It is small, as there may be a million.
#pragma once

#include <atomic>

#include "common/prefetch.h"
#include "uct_ud/channel/peer.h"
#include "uct_ud/endpoint.h"

namespace uct_ud {

class Flow;

/// Its ListLink is for the queues of HandshakeLimits.
class Connection : public Endpoint, public ListLink<Connection>, public Peer {
  public:
    explicit Connection(Iface& owner) noexcept : owner_{owner} {}

    [[nodiscard]] Iface& owner() const noexcept { return owner_; }
    /// Null while idle.
    [[nodiscard]] Flow* flow() const noexcept { return flow_; }
    void prefetch() const noexcept { prefetch_bytes(&lifecycle(), &flow_ + 1); }

  private:
    friend class Endpoint;
    friend class Endpoints;

    Iface& owner_;
    Flow* flow_ = nullptr;
    std::atomic<void*> user_data_ = nullptr;  ///< Atomic, so that reading it needs no lock.
};

}  // namespace uct_ud
