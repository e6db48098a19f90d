// How two connection ids come to name each other.
#pragma once

#include <cstdint>

#include "uct_ud/wire/format.h"

namespace uct_ud {

/// An id pairs with at most one remote id, ever, and data is sent only once both are known to
/// have paired. So no order of lost, repeated or stale packets can splice two connections.
class Handshake {
  public:
    enum class State : std::uint8_t {
        kUnconnected,  ///< Waits for the user to name the peer's endpoint.
        kRequesting,   ///< Sends connect requests.
        kPaired,       ///< Knows its partner; sends connect replies until that one answers.
        kEstablished,
    };

    /// What a packet did.
    enum class Outcome : std::uint8_t {
        kStranger,     ///< It is not from the partner.
        kTooEarly,     ///< The user has not named a partner yet.
        kEstablished,  ///< It ended the handshake.
        kKnown,        ///< The handshake had ended before.
    };

    [[nodiscard]] State state() const noexcept { return state_; }
    [[nodiscard]] bool established() const noexcept { return state_ == State::kEstablished; }
    [[nodiscard]] bool has_partner() const noexcept { return state_ >= State::kPaired; }

    /// Starts, or starts again; the caller takes a new id for the latter.
    void request() noexcept { state_ = State::kRequesting; }

    /// For the peer's request, or its endpoint address. A request says nothing of what its sender
    /// has received, and may be stale, so even one that crosses ours acknowledges nothing.
    void pair() noexcept { state_ = State::kPaired; }

    /// For a reply or an ACK request that names our id. Its sender has paired with us.
    [[nodiscard]] Outcome on_greeting(bool from_partner) noexcept {
        if (state_ == State::kUnconnected) return Outcome::kTooEarly;
        if (state_ == State::kRequesting)
            pair();
        else if (!from_partner)
            return Outcome::kStranger;
        return on_traffic();
    }

    /// For data or a plain ACK that names our id, which only an established partner sends.
    [[nodiscard]] Outcome on_traffic() noexcept {
        if (established()) return Outcome::kKnown;
        if (!has_partner()) return Outcome::kStranger;
        state_ = State::kEstablished;
        return Outcome::kEstablished;
    }

    /// The packet to send while an answer is missing.
    [[nodiscard]] wire::Type packet_to_repeat() const noexcept {
        if (state_ == State::kRequesting) return wire::Type::kConnectRequest;
        return established() ? wire::Type::kAckRequest : wire::Type::kConnectReply;
    }

  private:
    State state_ = State::kUnconnected;
};

}  // namespace uct_ud
