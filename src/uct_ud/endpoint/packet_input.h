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
    /// For the background thread, before it polls under a callback. If that has interrupted
    /// receive(), this handles the rest of its batch, and keeps the packet at hand valid.
    void take_over_batch() noexcept;

  private:
    /// How far receive() has come.
    struct Cursor {
        Packet packet;
        const Received* end;
    };

    void receive_all(std::span<const Received> packets) noexcept;
    void finish_with(Packet& packet) noexcept;
    void prefetch(std::span<const Received> packets) noexcept;
    [[nodiscard]] Connection* find_fast(const Received& packet) noexcept;
    const Received* receive_fast(const Received* next, Cursor& cursor) noexcept;
    const Received* receive_segments(const Received* next, const Received* end) noexcept;
    void receive_any(Packet& packet) noexcept;
    void receive_sequenced(const wire::Header& header, Packet& packet) noexcept;
    void receive_fragment(const wire::Header& header, const Packet& part) noexcept;
    void receive_mtu_probe(const wire::Header& header, const Received& received) noexcept;
    [[nodiscard]] Flow* admit(const wire::Header& header) noexcept;
    [[nodiscard]] bool is_new(Flow& flow, const wire::Header& header) noexcept;
    void on_next(Flow& flow, wire::Type type, Packet& packet) noexcept;
    void on_early(Flow& flow, const wire::Header& header, Packet& packet) noexcept;
    void accept(Flow& flow, Packet& packet) noexcept;
    void accept_early() noexcept;

    Port& port_;
    Scheduler& scheduler_;
    Endpoints& endpoints_;
    Connector& connector_;
    Notifier& notifier_;
    ControlInput control_;
    Cursor* cursor_ = nullptr;
    Received set_aside_;          ///< In place of the datapath's own, after take_over_batch().
    Flow* gap_filled_ = nullptr;  ///< Its early packets are being accepted.
};

}  // namespace uct_ud
