// One endpoint of the library, as the provider uses it.
#pragma once

#include "fabric/transport/inbox.h"
#include "fabric/transport/initiator.h"

namespace uct_ud::fabric {

/// Checks what arrives and passes it on. Frees itself, and leaves its list, when it ends.
class Connection final : public ListLink<>, public Route {
  public:
    /// Routes the messages of `iface` to its connections.
    static void install_handlers(Iface& iface, Services& services) noexcept;
    /// For a callback. Null, and the endpoint is closed, if there was no memory for one.
    [[nodiscard]] static Connection* of(Endpoint& endpoint) noexcept;

    Connection(Endpoint& endpoint, PeerRef peer, Services& services) noexcept;
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    [[nodiscard]] const PeerRef& peer() const noexcept { return peer_; }
    /// Makes it the one that carries the operations on its peer, if none does.
    void offer_to_send() noexcept;
    [[nodiscard]] std::chrono::nanoseconds age() const noexcept {
        return std::chrono::steady_clock::now() - made_at_;
    }
    /// The peer may have given it up. Finds out, and leaves the next operations to another
    /// connection if that keeps their order.
    void doubt() noexcept;
    /// Acts on Services::has_paused, Services::has_stalled and Services::is_flooded.
    void revisit() noexcept override;
    /// Whether a close must wait for it. Offered messages do not count.
    [[nodiscard]] bool has_unsent() const noexcept {
        return outbox_.has_work() || initiator_.is_writing() || target_.is_answering();
    }
    /// Drops all operations and frees itself, but leaves the endpoint to the interface's close.
    void dissolve() noexcept;
    /// Fails what needs it, and the peer too, unless it has only lapsed with nothing owed.
    void end(const Error& error) noexcept;

  private:
    ~Connection() = default;

    template <HandlerId kId>
    static void on_message(void* unused, Message& message) noexcept;
    template <Kind kKind>
    static void on_offer(void* services, Message& header, Offer& offer) noexcept;
    /// Ends the connection if `body` throws.
    template <class Body>
    void guard(Body body) noexcept;
    /// May throw std::bad_alloc or Violation.
    template <HandlerId kId>
    void receive(const Message& part);
    /// What takes the items of this kind.
    template <Kind kKind>
    auto& consumer() noexcept;
    [[nodiscard]] bool is_idle() const noexcept;
    void abort(Status reason) noexcept;
    void abandon(const Failure& failure) noexcept;
    void report_lost_sends(const Error& error, bool has_left) noexcept;

    Endpoint& endpoint_;
    PeerRef peer_;
    Services& services_;
    bool lacks_parts_ = false;  ///< Of an item that has begun to arrive.
    Outbox outbox_;
    Initiator initiator_{outbox_, services_};
    Target target_{outbox_, *peer_, services_};
    Inbox inbox_{outbox_, target_, *peer_, services_};
    std::chrono::steady_clock::time_point made_at_ = std::chrono::steady_clock::now();
};

}  // namespace uct_ud::fabric
