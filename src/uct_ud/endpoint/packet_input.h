// Admits polled packets, puts the sequenced ones in order, and passes each to its operation.
#pragma once

#include "uct_ud/endpoint/control_input.h"
#include "uct_ud/endpoint/notifier.h"

namespace uct_ud {

class PacketInput {
  public:
    PacketInput(Port& port, Scheduler& scheduler, Endpoints& endpoints, Connector& connector,
                Notifier& notifier) noexcept
        : port_{port},
          scheduler_{scheduler},
          endpoints_{endpoints},
          connector_{connector},
          notifier_{notifier},
          control_{port, endpoints, connector} {}

    /// Handles each packet of a poll that found some. Runs handlers if callbacks are allowed.
    void receive(const ReceivedBatch& batch) noexcept;

  private:
    void prefetch(std::span<const Received> packets) noexcept;
    [[nodiscard]] bool take_ack(Flow& flow, Psn ack) noexcept;
    [[nodiscard]] Connection* find_fast(const Received& packet) noexcept;
    const Received* receive_plain(const Received* next, const Received* end) noexcept;
    void send_receipt(Flow& flow) noexcept;
    void receive_receipt(const Received& packet) noexcept;
    const Received* receive_receipts(const Received* next, const Received* end) noexcept;
    void receive_any(const Received& received, bool& clock_read) noexcept;
    void receive_sequenced(const wire::Header& header, const Received& received) noexcept;
    void receive_fragment(const wire::Header& header, const Received& received) noexcept;
    void receive_mtu_probe(const wire::Header& header, const Received& received) noexcept;
    [[nodiscard]] Flow* admit(const wire::Header& header) noexcept;
    void on_next(Flow& flow, wire::Type type, const Received& received) noexcept;
    void on_early(Flow& flow, const wire::Header& header, const Received& received) noexcept;
    void accept(Flow& flow, Packet packet) noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Endpoints& endpoints_;
    Connector& connector_;
    Notifier& notifier_;
    ControlInput control_;
};

}  // namespace uct_ud
