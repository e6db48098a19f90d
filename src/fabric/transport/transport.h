// The data path of one libfabric endpoint: an interface, its peers and its connections.
#pragma once

#include "fabric/transport/connection.h"
#include "fabric/transport/progress_thread.h"

namespace uct_ud::fabric {

/// Connects to a peer at the first operation on it, or the first receive or peek that names it.
/// Everything but construction and close() needs the domain's lock.
class Transport final : public Driver, private ProgressThread::Work {
  public:
    Transport(Domain& domain, Iface::Ptr iface, const Reporters& reporters,
              bool names_sources) noexcept;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    [[nodiscard]] Address address() const noexcept { return iface_->address(); }
    /// Open it, if at all, before enable().
    [[nodiscard]] Directory& directory() noexcept { return directory_; }
    [[nodiscard]] PeerTable& peers() noexcept { return peers_; }
    [[nodiscard]] Matcher& matcher() noexcept { return *matcher_; }

    /// Until this, messages wait in the library. Returns 0 or a negative FI_E* number.
    [[nodiscard]] int enable() noexcept;
    [[nodiscard]] bool enabled() const noexcept { return enabled_; }
    /// Takes no more from peers, and lets go of the address vector.
    void disable() noexcept;
    /// Sends what was accepted, and frees all. Call it after disable(), once nothing is bound.
    void close() noexcept;

    bool progress() noexcept override;
    int take_over() noexcept override { return enabled_ ? thread_.take_over() : 0; }

    /// These two return 0 or a negative FI_E* number, and may throw std::bad_alloc.
    int submit(fi_addr_t destination, const Request& request) {
        if (const int error = peers_.learn(destination)) [[unlikely]]
            return error;
        Peer* peer = peers_.at(destination);
        const bool is_sound = peer->initiator != nullptr && peer->unreported_loss == Status::kOk;
        if (is_sound && request.envelope.kind == Kind::kSend &&
            peer->initiator->try_send(request)) {
            return 0;
        }
        return queue(*peer, request);
    }
    int receive(fi_addr_t source, const ReceiveRequest& request);

  private:
    bool step_in_background() noexcept override;
    int queue(Peer& peer, Request request);
    /// Leaves `peer` with an initiator or a failure.
    void connect(Peer& peer);
    void add_connection(Endpoint& endpoint);
    void revisit_connections() noexcept;
    /// False if it gave up.
    bool send_backlog() noexcept;

    Domain& domain_;
    Iface::Ptr iface_;
    bool enabled_ = false;
    unsigned queued_since_poll_ = 0;
    PeerTable peers_;
    /// Optional, so that close() can return its memory under the lock.
    std::optional<Matcher> matcher_;
    Services services_;
    List<Connection> connections_;
    Directory directory_;
    ProgressThread thread_;
};

}  // namespace uct_ud::fabric
