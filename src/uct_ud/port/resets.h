// Answers to packets that name no connection, or that ask for one in vain.
#pragma once

#include <vector>

#include "uct_ud/port/route_table.h"
#include "uct_ud/port/transmitter.h"

namespace uct_ud {

/// A RESET waits while the send queue is full, since we may be gone when the peer asks again.
class Resets {
  public:
    Resets(const Datapath& datapath, const wire::Identity& self, Transmitter& tx,
           RouteTable& routes) noexcept
        : datapath_{datapath}, self_{self}, tx_{tx}, routes_{routes} {}

    /// Answers a packet that has a Hello.
    void send(const wire::Control& to, wire::Reason reason) noexcept;
    [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
    void send_waiting() noexcept;

  private:
    struct Reset {
        wire::Identity peer;
        wire::ConnectionId peer_id;
        wire::ConnectionId named_id;
        wire::Reason reason;
    };

    /// Strangers get no more memory than this; the others ask again.
    static constexpr std::size_t kMostWaiting = 4096;

    void post(const Reset& reset) noexcept;

    const Datapath& datapath_;
    const wire::Identity& self_;
    Transmitter& tx_;
    RouteTable& routes_;
    std::vector<Reset> waiting_;
};

}  // namespace uct_ud
