// A reliable, ordered exchange of packets with one peer.
#pragma once

#include "uct_ud/channel/origin_exchange.h"
#include "uct_ud/channel/refusal_watch.h"
#include "uct_ud/channel/sender.h"

namespace uct_ud {

class Channel : public Task {
  public:
    Channel(Port& port, Scheduler& scheduler, Peer& peer) noexcept
        : Task{scheduler},
          origins_{peer},
          port_{port},
          peer_{peer},
          sender_{port, peer, *this, receiver_},
          receiver_{port, peer, *this} {
        follow_way();
    }
    /// Has it told of changes to the peer's way, once there is one.
    void follow_way() noexcept {
        if (Remote* const remote = peer_.way().remote()) remote->add_follower(follower_);
    }

    [[nodiscard]] Port& port() const noexcept { return port_; }
    [[nodiscard]] Peer& peer() const noexcept { return peer_; }
    [[nodiscard]] Lifecycle& lifecycle() const noexcept { return peer_.lifecycle(); }
    [[nodiscard]] Sender& sender() noexcept { return sender_; }
    [[nodiscard]] const Sender& sender() const noexcept { return sender_; }
    [[nodiscard]] Receiver& receiver() noexcept { return receiver_; }
    [[nodiscard]] const Receiver& receiver() const noexcept { return receiver_; }
    [[nodiscard]] Liveness& liveness() noexcept { return sender_.liveness(); }

    /// Brings what the fast paths touch into the cache.
    void prefetch() const noexcept {
        prefetch_bytes(static_cast<const ListLink<AckTag>*>(this), sender_.end_of_hot_fields());
        receiver_.prefetch();
    }

    /// Sends the control packet that the lifecycle has due, if any, else an ACK if `ack_is_due`.
    /// Without room in the device, it has the flow serviced when there is some.
    void send_control(bool ack_is_due = false) noexcept;
    /// Those without a route count too, as lost ones do.
    [[nodiscard]] std::uint32_t closes_sent() const noexcept { return closes_sent_; }
    /// send_control() for the ACK of a routine flow, without reading the connection's state.
    void send_ack() noexcept;
    /// Spares the wait for the peer's delayed ACK. False if there is nothing new to ask about.
    bool ask_for_ack() noexcept;

    /// For a control packet of the partner: learns its name, and whether it lacks ours.
    void note_origin(const wire::Control& control) noexcept {
        if (OriginExchange::concerns(control.report) && origins_.read(control, peer_)) [[unlikely]]
            receiver_.hurry_ack();
    }

    /// The peer is about to be asked again. If it has long been silent, that goes by another path.
    void on_timeout(Nanos now) noexcept;
    /// Acts on what a report shows of the paths.
    void note_paths(const wire::Report& report) noexcept {
        if ((report.flags & wire::Report::kUnanswered) != 0) [[unlikely]]
            on_peer_unanswered();
        if (trial_ == report.echo && (report.flags & wire::Report::kHasEcho) != 0) [[unlikely]]
            peer_.way().host(trial_link_).on_path_proven();
    }
    /// What is sent by the home path seems not to arrive.
    void suspect_home() noexcept {
        port_.routes().suspect(peer_.way().host(peer_.home()),
                               peer_.way().path_on_host(peer_.home()));
    }
    /// After a turn of segments: looks for more paths and links that they could take.
    void on_bulk() noexcept;
    /// When to give the peer up since its host says that its port is closed, or kNever.
    [[nodiscard]] Nanos refusal_deadline() noexcept {
        return refusals_.deadline(peer_, liveness());
    }

    [[nodiscard]] Checkpoint checkpoint() const noexcept;

  private:
    struct Follower final : Links::Follower {
        explicit Follower(Channel& owner) noexcept : channel{owner} {}
        void on_move() noexcept override { channel.on_move(); }
        Channel& channel;
    };

    void on_move() noexcept;
    /// For hosts that are not open to spray: from time to time, asks for an ACK by another path.
    void try_another_path() noexcept;
    [[nodiscard]] bool is_home_in_doubt(Nanos now) noexcept;
    void leave_home() noexcept;
    void on_peer_unanswered() noexcept;
    [[nodiscard]] wire::Hello hello() const noexcept;
    [[nodiscard]] wire::Control begin_control(wire::Type type, Nanos now) noexcept;

    OriginExchange origins_;
    Port& port_;
    Peer& peer_;
    Sender sender_;
    Receiver receiver_;
    std::optional<Nanos> moved_at_;     ///< By the last timeout.
    std::optional<wire::Stamp> trial_;  ///< Of the last ACK_REQ that try_another_path() sent.
    std::uint32_t trial_link_ = 0;
    std::uint32_t closes_sent_ = 0;
    RefusalWatch refusals_;
    Follower follower_{*this};
    wire::Stamp last_asked_;      ///< Of the last packet but an ACK that went by the home path.
    bool is_unanswered_ = false;  ///< The next control packet is to say so.
};

}  // namespace uct_ud
