// All connections of one endpoint: when one is made, and what follows its end.
#pragma once

#include "fabric/transport/connection.h"

namespace uct_ud::fabric {

/// A connection that lapses with nothing owed leaves no trace, and the next operation makes
/// another.
class Connections {
  public:
    Connections(Iface& iface, PeerTable& peers, Services& services, const Config& config) noexcept;
    Connections(const Connections&) = delete;
    Connections& operator=(const Connections&) = delete;

    /// Leaves `peer` with an initiator or a failure. May throw std::bad_alloc.
    void connect(Peer& peer);
    /// Sees to it that we learn if `peer` closes or vanishes. May throw std::bad_alloc.
    void watch(Peer& peer);

    /// Acts on Services::has_paused, Services::has_stalled and Services::is_flooded.
    void revisit() noexcept;

    void begin_closing() noexcept;
    [[nodiscard]] bool have_unsent() const noexcept;
    /// Frees them all. No callback of the interface reaches the provider afterwards.
    void dissolve() noexcept;

  private:
    /// Null if the peer has failed, or fails now.
    Connection* open(Peer& peer);
    Connection& add(Endpoint& endpoint);
    void on_accept(Endpoint& endpoint);
    void on_error(Endpoint& endpoint, const Error& error) noexcept;
    void on_lapse(Peer& peer, const Error& error) noexcept;
    static void doubt_all(Peer& peer, const Connection* except) noexcept;

    Iface& iface_;
    PeerTable& peers_;
    Services& services_;
    std::chrono::nanoseconds timeout_;
    /// For how long a receive waits for a silent peer. 0 is for ever.
    std::chrono::nanoseconds patience_;
    List<Connection> all_;
};

}  // namespace uct_ud::fabric
