// Carries out a peer's reads, writes and atomics, in the order of their arrival, and answers them.
#pragma once

#include "fabric/transport/outbox.h"

namespace uct_ud::fabric {

/// What is not noexcept may throw std::bad_alloc or Violation.
class Target {
  public:
    Target(Outbox& outbox, const Peer& peer, const Services& services) noexcept
        : outbox_{outbox}, peer_{peer}, services_{services} {}

    void begin(const Envelope& request);
    void append(Bytes bytes) noexcept;
    void complete() noexcept;
    void on_offer(const Envelope& write, OfferPtr& offer);
    /// Answers a message.
    void confirm(int error);

    [[nodiscard]] bool is_receiving() const noexcept { return !arrived_.empty(); }
    [[nodiscard]] bool is_answering() const noexcept { return !answering_.empty(); }
    void abandon() noexcept;

  private:
    class Access;

    void carry_out_arrived() noexcept;

    Outbox& outbox_;
    const Peer& peer_;
    const Services& services_;
    Access* arriving_ = nullptr;
    List<Outgoing> arrived_;    ///< Long writes that wait for their bytes, and all after them.
    List<Outgoing> answering_;  ///< Long reads that have been offered.
    std::size_t accesses_ = 0;
};

}  // namespace uct_ud::fabric
