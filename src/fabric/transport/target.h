// Carries out a peer's reads, writes and atomics, in the order of their arrival, and answers them.
#pragma once

#include "fabric/transport/outbox.h"
#include "fabric/transport/services.h"

namespace uct_ud::fabric {

/// What is not noexcept may throw std::bad_alloc or Violation.
class Target final : public Sink {
  public:
    Target(Outbox& outbox, const Peer& peer, const Services& services) noexcept
        : outbox_{outbox}, peer_{peer}, services_{services} {}

    void begin(const Envelope& request);
    void append(Bytes bytes) noexcept override;
    void complete() override;
    /// Answers a request of another kind with success.
    void confirm() { answer({}, {}); }

  private:
    class Answer;

    void complete_read();
    void complete_atomic();
    /// For a write or an atomic. `event` says which of the endpoint's counters it goes to.
    void report(std::uint64_t nature, std::uint64_t event) const noexcept;
    /// The payload is `copy`, or else the bytes of `source`, as they are when they are sent.
    void answer(Grant source, Block copy);

    Outbox& outbox_;
    const Peer& peer_;
    const Services& services_;
    Envelope request_;
    Grant grant_;
    Block operands_;
    std::size_t received_ = 0;
    std::size_t unsent_answers_ = 0;
};

}  // namespace uct_ud::fabric
