// One endpoint of the library, as the provider uses it.
#pragma once

#include "fabric/transport/inbox.h"
#include "fabric/transport/initiator.h"

namespace uct_ud::fabric {

/// Checks what arrives and passes it on. Frees itself, and leaves its list, when it ends.
class Connection : public Link<> {
  public:
    /// Routes the messages and errors of `iface` to its connections.
    static void install_handlers(Iface& iface, Services& services) noexcept;

    Connection(Endpoint& endpoint, PeerRef peer, Services& services) noexcept;
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    /// Acts on Services::has_paused and Services::has_stalled.
    void revisit() noexcept;
    [[nodiscard]] bool has_unsent() const noexcept { return outbox_.has_work(); }
    /// Drops all operations and frees itself, but leaves the endpoint to the interface's close.
    void dissolve() noexcept;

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
    void abort(Status reason) noexcept;
    void end(const Error& error) noexcept;
    void abandon(const Failure& failure) noexcept;
    void report_lost_sends(const Error& error) noexcept;

    Endpoint& endpoint_;
    PeerRef peer_;
    Services& services_;
    Stream requests_;
    Stream answers_;
    Outbox outbox_;
    Questions questions_;
    Initiator initiator_{outbox_, questions_, services_};
    Target target_{outbox_, *peer_, services_};
    Inbox inbox_{outbox_, questions_, target_, *peer_, services_};
};

}  // namespace uct_ud::fabric
