// The messages that arrive on one connection, on their way to receives.
#pragma once

#include "fabric/transport/questions.h"
#include "fabric/transport/target.h"

namespace uct_ud::fabric {

/// What is not noexcept may throw std::bad_alloc or Violation.
class Inbox final : public Sink, private Supplier {
  public:
    Inbox(Outbox& outbox, Questions& questions, Target& target, Peer& peer,
          Services& services) noexcept
        : outbox_{outbox},
          questions_{questions},
          target_{target},
          peer_{peer},
          services_{services} {}

    /// Starts an eager message.
    void begin(const Envelope& envelope);
    void append(Bytes bytes) noexcept override;
    void complete() override;
    void on_announce(const Envelope& envelope);

    /// Tells the peer what it may send, given how much of its data is unmatched.
    void update_flow() noexcept;
    /// Call after the outbox and the questions have been abandoned.
    void abandon(const Failure& failure) noexcept;

  private:
    class Pull;
    class Unmatched;

    void redirect(Receive* receive) noexcept override;

    Outbox& outbox_;
    Questions& questions_;
    Target& target_;
    Peer& peer_;
    Services& services_;
    /// The eager message under way goes to one of these, or to neither once it is discarded.
    Receive* receive_ = nullptr;
    Unexpected* unexpected_ = nullptr;
    bool wants_answer_ = false;
    List<Outgoing> unmatched_pulls_;
};

}  // namespace uct_ud::fabric
