// The life of an endpoint, from unconnected to ended. docs/protocol.md has the same as a table.
#pragma once

#include <cassert>
#include <utility>

#include "uct_ud/protocol/cause.h"

namespace uct_ud {

/// An id pairs with at most one remote id, ever, and data is sent only once both are known to
/// have paired. So no order of lost, repeated or stale packets can splice two connections.
class Lifecycle {
  public:
    enum class Phase : std::uint8_t {
        kUnconnected,  ///< Waits for the user to name the peer's endpoint.
        kLocating,     ///< Waits for a listener to name the peer's interface.
        kQueued,       ///< Waits for a slot to send a request.
        kRequesting,   ///< Repeats CREQ.
        kHalfOpen,     ///< Made by the peer's request, and unknown to the user; repeats CREP.
        kPaired,       ///< Knows its partner; repeats CREP.
        kEstablished,
        kDraining,    ///< Closed by the user; delivers what it has accepted.
        kAnnouncing,  ///< Has ended; repeats CLOSE until the peer knows.
        kEnded,
    };

    /// What a packet that names our id did.
    enum class Outcome : std::uint8_t {
        kStranger,     ///< It is not from the partner.
        kTooEarly,     ///< The user has not named a partner yet.
        kEstablished,  ///< It ended the handshake.
        kKnown,        ///< The handshake had ended before.
    };

    // What the user does.
    /// For a connection that starts with an INTRO. on_connect_to_iface() follows.
    void on_dial() noexcept;
    void on_connect_to_iface() noexcept;
    void on_connect_to_endpoint() noexcept;
    /// The user connects to an interface whose own request has made this endpoint.
    void on_claim() noexcept;
    void on_adopt() noexcept { library_owns_ = false; }
    void set_expecting(bool expecting) noexcept { expecting_ = expecting; }
    void on_rest_waived() noexcept { rest_waived_ = true; }
    /// The interface drains. Returns whether that concerns this connection.
    [[nodiscard]] bool on_drain() noexcept { return refusing_ = made_by_peer_ && !closed_; }
    /// It is being closed before all that it took has been handled.
    void on_drain_cut_short() noexcept { refusing_ = false; }
    /// Before the handshake ends this changes no phase, but that will end in kDraining.
    void on_close() noexcept;

    // What the peer sends.
    void on_new_request(bool introduces = false) noexcept;
    void on_crossing_request() noexcept;
    void on_repeated_handshake() noexcept;
    /// A CREP or an ACK_REQ. Its sender has paired with us.
    [[nodiscard]] Outcome on_greeting(bool from_partner) noexcept;
    /// Data or an ACK, which only an established partner sends.
    [[nodiscard]] Outcome on_traffic() noexcept;
    /// The peer does not know the id that we paired with. Returns whether we ask for another.
    [[nodiscard]] bool on_stale_partner() noexcept;

    // What happens here.
    void on_slot() noexcept;
    /// The peer owes an answer, and is to be asked again.
    void on_retry() noexcept;
    /// Something waits for the peer's ACK.
    void on_ack_wanted() noexcept;
    /// `detail` is a handler id or a version.
    void on_end(Cause cause, std::uint8_t detail) noexcept;
    /// The peer has confirmed our CLOSE or sent its own, or it has had long enough.
    void on_close_settled() noexcept;
    /// Something that was accepted for sending may not have arrived.
    void on_data_lost() noexcept { lost_data_ = true; }
    /// Either side has canceled a large message that we had asked for.
    void on_receive_canceled() noexcept { canceled_receive_ = true; }
    /// The user is given an endpoint that a peer has made.
    void on_shown() noexcept { shown_ = true; }

    [[nodiscard]] Phase phase() const noexcept { return phase_; }
    [[nodiscard]] bool is_connecting() const noexcept {
        return phase_ >= Phase::kLocating && phase_ <= Phase::kPaired;
    }
    /// Whether data may be sent.
    [[nodiscard]] bool is_connected() const noexcept {
        return phase_ == Phase::kEstablished || phase_ == Phase::kDraining;
    }
    [[nodiscard]] bool has_ended() const noexcept { return phase_ >= Phase::kAnnouncing; }
    /// Whether it is neither closed nor has ended.
    [[nodiscard]] bool is_open() const noexcept { return !closed_ && !has_ended(); }
    /// These two stay true after the end.
    [[nodiscard]] bool has_partner() const noexcept { return has_partner_; }
    [[nodiscard]] bool was_established() const noexcept { return was_established_; }

    [[nodiscard]] bool is_closed() const noexcept { return closed_; }
    [[nodiscard]] bool is_shown() const noexcept { return shown_; }
    /// Whether our first packet is an INTRO.
    [[nodiscard]] bool introduces() const noexcept { return has_intro_ && !made_by_peer_; }
    /// Whether the user is shown it only when the peer's INTRO comes.
    [[nodiscard]] bool awaits_intro() const noexcept { return has_intro_ && !shown_; }
    /// Whether it is to deliver no more messages, though it still sends.
    [[nodiscard]] bool is_refusing() const noexcept { return refusing_; }
    /// Whether the user waits for a message that the peer owes.
    [[nodiscard]] bool is_expecting() const noexcept { return expecting_; }
    [[nodiscard]] bool is_rest_waived() const noexcept { return rest_waived_; }
    /// Whether it is freed at its end without a close().
    [[nodiscard]] bool library_owns() const noexcept { return library_owns_; }

    Cause cause() const noexcept { return cause_; }
    [[nodiscard]] std::uint8_t cause_detail() const noexcept { return cause_detail_; }
    [[nodiscard]] Status status() const noexcept { return status_of(cause_); }
    /// kOk, or why the user can never send.
    [[nodiscard]] Status send_status() const noexcept;
    [[nodiscard]] bool lost_data() const noexcept { return lost_data_; }
    /// Whether a segment of no known transfer may be one of those, rather than a fault.
    [[nodiscard]] bool may_get_stray_segments() const noexcept { return canceled_receive_; }
    /// Whether the peer has taken everything, and then closed.
    [[nodiscard]] bool is_delivered_and_closed() const noexcept {
        return !lost_data_ && (cause_ == Cause::kPeerClosed || cause_ == Cause::kPeerAbandoned ||
                               cause_ == Cause::kPeerDrained);
    }

    /// Whether the peer has closed it, and nothing was lost.
    [[nodiscard]] bool is_orderly_end() const noexcept {
        return !lost_data_ && (cause_ == Cause::kPeerClosed || cause_ == Cause::kPeerDrained ||
                               cause_ == Cause::kBothClosing);
    }

    /// Whether it has ended, and neither so nor at the user's wish.
    [[nodiscard]] bool has_failed() const noexcept {
        return has_ended() && !is_wanted(cause_) && !is_orderly_end();
    }

    /// Whether a control packet other than an ACK is to be sent. Repeats collapse into one.
    [[nodiscard]] bool has_due_packet() const noexcept { return due_ != wire::Type::kAck; }
    /// That packet, or else kAck.
    [[nodiscard]] wire::Type take_due_packet() noexcept {
        return std::exchange(due_, wire::Type::kAck);
    }

  private:
    void pair(Phase phase) noexcept;

    Phase phase_ = Phase::kUnconnected;
    wire::Type due_ = wire::Type::kAck;
    Cause cause_ = Cause::kNone;
    std::uint8_t cause_detail_ = 0;
    bool has_partner_ : 1 = false;
    bool was_established_ : 1 = false;
    bool any_partner_will_do_ : 1 = false;  ///< The user named an interface, not an endpoint.
    bool closed_ : 1 = false;
    bool shown_ : 1 = true;
    bool library_owns_ : 1 = false;
    bool lost_data_ : 1 = false;
    bool made_by_peer_ : 1 = false;
    bool has_intro_ : 1 = false;
    bool refusing_ : 1 = false;
    bool canceled_receive_ : 1 = false;
    bool expecting_ : 1 = false;
    bool rest_waived_ : 1 = false;
};

[[nodiscard]] const char* to_string(Lifecycle::Phase phase) noexcept;

}  // namespace uct_ud
