// A reliable, ordered exchange of packets with one peer.
#pragma once

#include "uct_ud/channel/sender.h"

namespace uct_ud {

class Channel : public Link {
  public:
    Channel(Port& port, Scheduler& scheduler, Peer& peer) noexcept
        : Link{port, scheduler, peer},
          sender_{*this, receiver_, peer.checkpoint()},
          receiver_{*this, peer.checkpoint().expected_psn} {}

    [[nodiscard]] Sender& sender() noexcept { return sender_; }
    [[nodiscard]] const Sender& sender() const noexcept { return sender_; }
    [[nodiscard]] Receiver& receiver() noexcept { return receiver_; }
    [[nodiscard]] const Receiver& receiver() const noexcept { return receiver_; }

    [[nodiscard]] Liveness& liveness() noexcept { return sender_.liveness(); }

    /// Asks for what the fast paths touch.
    void prefetch() const noexcept {
        prefetch_bytes(&sender_, sender_.end_of_hot_fields());  // the Task ends in the same line
        receiver_.prefetch();
    }

    /// As Pulse::skips_service().
    [[nodiscard]] bool skips_service() noexcept {
        const TxWindow& window = sender_.window();
        return is_plain() && receiver_.is_fast() &&
               pulse().skips_service({window.delivered(), window.undelivered() > 0},
                                     {receiver_.told(), receiver_.owes_ack()});
    }

    /// Sends the control packet that the lifecycle has due, if any, else a plain ACK if
    /// `ack_is_due`. Without room in the device, it has the flow serviced when there is some.
    void send_control(bool ack_is_due = false) noexcept;
    /// Spares the wait for the peer's delayed ACK.
    void ask_for_ack() noexcept;

    [[nodiscard]] Checkpoint checkpoint() const noexcept;

  private:
    [[nodiscard]] wire::Hello hello() const noexcept;

    Sender sender_;
    Receiver receiver_;
};

}  // namespace uct_ud
