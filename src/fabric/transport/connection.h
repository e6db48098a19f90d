// One endpoint of the library, as the provider uses it.
#pragma once

#include "fabric/transport/inbox.h"
#include "fabric/transport/initiator.h"

namespace uct_ud::fabric {

/// Checks what arrives and passes it on. Frees itself, and leaves its list, when it ends.
class Connection final : public Link<>, public Route, public Change {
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
    /// Has the library watch the peer for as long as that owes us something.
    void update_expectation() noexcept;
    void begin_closing() noexcept { initiator_.stop_ordering(); }
    [[nodiscard]] bool has_unsent() const noexcept { return outbox_.has_work(); }
    /// Drops all operations and frees itself, but leaves the endpoint to the interface's close.
    void dissolve() noexcept;
    /// Fails what needs it, and the peer too, unless it has only lapsed with nothing owed.
    void end(const Error& error) noexcept;

  private:
    /// The payload that one of the peer's streams has yet to bring.
    struct Stream {
        template <class Consumer>
        void begin(Consumer& consumer, const Envelope& envelope, Bytes bytes);
        void go_on(Bytes bytes);

        Sink* sink = nullptr;
        std::size_t missing = 0;
    };

    ~Connection() = default;

    template <HandlerId kId>
    static void on_message(void* services, Message& message) noexcept;
    /// These two may throw std::bad_alloc or Violation.
    template <Kind kKind>
    void receive(Bytes bytes);
    template <HandlerId kId>
    void receive_short(Bytes bytes);
    [[nodiscard]] bool is_owed() const noexcept;
    void abort(Status reason) noexcept;
    void abandon(const Failure& failure) noexcept;
    void report_lost_sends(const Error& error, bool has_left) noexcept;

    Endpoint& endpoint_;
    PeerRef peer_;
    Services& services_;
    bool is_expecting_ = false;
    Stream requests_;
    Stream answers_;
    Outbox outbox_;
    Questions questions_;
    Initiator initiator_{outbox_, questions_, services_};
    Target target_{outbox_, *peer_, services_};
    Inbox inbox_{outbox_, questions_, target_, *peer_, services_};
    std::chrono::steady_clock::time_point made_at_ = std::chrono::steady_clock::now();
};

}  // namespace uct_ud::fabric
