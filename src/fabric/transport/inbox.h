// The messages that arrive on one connection, on their way to receives.
#pragma once

#include "fabric/transport/target.h"

namespace uct_ud::fabric {

/// What is not noexcept may throw std::bad_alloc or Violation.
class Inbox final : private Supplier {
  public:
    Inbox(Outbox& outbox, Target& target, Peer& peer, Services& services) noexcept
        : outbox_{outbox}, target_{target}, peer_{peer}, services_{services} {}

    /// Starts an eager message.
    void begin(const Envelope& envelope);
    void append(Bytes bytes) noexcept;
    void complete();
    void on_offer(const Envelope& envelope, OfferPtr& offer);

    /// Tells the peer what it may send, given how much of its data is unmatched.
    void update_flow() noexcept;
    [[nodiscard]] bool is_receiving() const noexcept {
        return !accepted_.empty() || !unmatched_.empty();
    }
    void abandon(const Failure& failure) noexcept;

  private:
    class Offered;

    void redirect(Receive* receive) noexcept override;

    Outbox& outbox_;
    Target& target_;
    Peer& peer_;
    Services& services_;
    /// The eager message under way goes to one of these, or to neither once it is discarded.
    Receive* receive_ = nullptr;
    Unexpected* unexpected_ = nullptr;
    bool wants_answer_ = false;
    List<ListLink<>> unmatched_;
    List<ListLink<>> accepted_;
};

}  // namespace uct_ud::fabric
