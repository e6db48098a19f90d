// The data path of one libfabric endpoint: an interface, its peers and its connections.
#pragma once

#include "fabric/transport/connections.h"

namespace uct_ud::fabric {

/// Connects to a peer at the first operation on it, or the first receive or peek that names it.
/// Everything but construction and close() needs the domain's lock.
class Transport final : public Driver {
  public:
    Transport(Domain& domain, Iface::Ptr iface, const Reporters& reporters,
              const fi_info& info) noexcept;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    [[nodiscard]] Address address() const noexcept { return iface_->address(); }
    [[nodiscard]] PeerTable& peers() noexcept { return peers_; }
    [[nodiscard]] Matcher& matcher() noexcept { return *matcher_; }

    /// Until this, messages wait in the library.
    void enable() noexcept;
    [[nodiscard]] bool enabled() const noexcept { return enabled_; }
    /// Takes no more from peers, and lets go of the address vector.
    void disable() noexcept;
    /// Sends what was accepted, and frees all. Call it after disable(), once nothing is bound.
    void close() noexcept;

    bool progress() noexcept override;
    int take_over() noexcept override;

    /// These two return 0 or a negative FI_E* number, and may throw std::bad_alloc.
    int submit(fi_addr_t destination, const Request& request) {
        const bool more = has_any(request.flags, FI_MORE);
        if (more && !batch_) [[unlikely]]
            batch_.emplace(*iface_);
        const int outcome = start(destination, request);
        if (!more || outcome != 0) batch_.reset();
        return outcome;
    }
    int receive(fi_addr_t source, const ReceiveRequest& request);

  private:
    /// Answers offers and reads, and sends what waits, while the application is away.
    class Deputy final : public StandIn {
      public:
        explicit Deputy(Transport& transport) noexcept : transport_{transport} {}

      private:
        bool try_lock() noexcept override;
        void unlock() noexcept override { transport_.domain_.worker().unlock(); }
        unsigned progress() noexcept override { return transport_.progress_unattended() ? 1 : 0; }

        Transport& transport_;
    };

    int start(fi_addr_t destination, const Request& request) {
        if (const int error = peers_.learn(destination)) [[unlikely]]
            return error;
        Peer* peer = peers_.at(destination);
        if (peer->initiator != nullptr && request.envelope.kind == Kind::kSend &&
            peer->initiator->try_send(request)) {
            return 0;
        }
        return queue(*peer, request);
    }
    int post(fi_addr_t source, const ReceiveRequest& request);
    void announce_decisions() noexcept;
    bool progress_unattended() noexcept;
    int queue(Peer& peer, Request request);
    int peek(const ReceiveRequest& request, Peer* source);
    /// False if it gave up.
    bool send_backlog() noexcept;

    Domain& domain_;
    Iface::Ptr iface_;
    /// From an operation with FI_MORE until one without, or a poll by any thread.
    std::optional<Batch> batch_;
    bool enabled_ = false;
    unsigned queued_since_poll_ = 0;
    PeerTable peers_;
    /// Optional, so that close() can return its memory under the lock.
    std::optional<Matcher> matcher_;
    Transfers transfers_;
    Services services_;
    Connections connections_;
    Deputy deputy_{*this};
};

}  // namespace uct_ud::fabric
