#include "uct_ud/protocol/lifecycle.h"

#include <array>

namespace uct_ud {

void Lifecycle::pair(Phase phase) noexcept {
    phase_ = phase;
    has_partner_ = true;
    due_ = wire::Type::kConnectReply;
}

void Lifecycle::on_dial() noexcept {
    assert(phase_ == Phase::kUnconnected);
    phase_ = Phase::kLocating;
    has_intro_ = true;
}

void Lifecycle::on_connect_to_iface() noexcept {
    assert(phase_ <= Phase::kLocating);
    phase_ = Phase::kQueued;
    any_partner_will_do_ = true;
}

void Lifecycle::on_slot() noexcept {
    assert(phase_ == Phase::kQueued);
    phase_ = Phase::kRequesting;
    on_retry();
}

void Lifecycle::on_connect_to_endpoint() noexcept {
    assert(phase_ == Phase::kUnconnected);
    pair(Phase::kPaired);
}

void Lifecycle::on_new_request(bool introduces) noexcept {
    assert(phase_ == Phase::kUnconnected);
    pair(Phase::kHalfOpen);
    library_owns_ = made_by_peer_ = true;
    has_intro_ = introduces;
    shown_ = false;
}

void Lifecycle::on_claim() noexcept {
    assert(library_owns_ && !has_ended());
    if (phase_ == Phase::kHalfOpen) {
        phase_ = Phase::kPaired;
        on_retry();
    }
    library_owns_ = made_by_peer_ = false;
    any_partner_will_do_ = shown_ = true;
}

// The second founding rule, first half: a crossing request is not an ACK of ours. It says nothing
// of what its sender has received, and may be stale.
void Lifecycle::on_crossing_request() noexcept {
    assert(phase_ == Phase::kQueued || phase_ == Phase::kRequesting);
    pair(Phase::kPaired);
}

// The second half: a peer that repeats itself has missed our answer, and is stalled until it gets
// one, even if we count as established.
void Lifecycle::on_repeated_handshake() noexcept {
    assert(has_partner_);
    due_ = has_ended() ? wire::Type::kClose : wire::Type::kAckRequest;
}

Lifecycle::Outcome Lifecycle::on_greeting(bool from_partner) noexcept {
    if (phase_ <= Phase::kLocating) return Outcome::kTooEarly;
    if (has_partner_ && !from_partner) return Outcome::kStranger;
    has_partner_ = true;
    return on_traffic();
}

Lifecycle::Outcome Lifecycle::on_traffic() noexcept {
    assert(!has_ended());
    if (is_connected()) return Outcome::kKnown;
    if (!has_partner_) return Outcome::kStranger;
    phase_ = closed_ ? Phase::kDraining : Phase::kEstablished;
    was_established_ = true;
    if (due_ != wire::Type::kAckRequest) due_ = wire::Type::kAck;
    return Outcome::kEstablished;
}

bool Lifecycle::on_stale_partner() noexcept {
    if (phase_ != Phase::kPaired || !any_partner_will_do_) return false;
    phase_ = Phase::kRequesting;
    has_partner_ = false;
    due_ = wire::Type::kConnectRequest;
    return true;
}

void Lifecycle::on_retry() noexcept {
    assert(phase_ > Phase::kQueued && phase_ != Phase::kEnded);
    if (phase_ == Phase::kAnnouncing) {
        due_ = wire::Type::kClose;
    } else if (is_connected()) {
        due_ = wire::Type::kAckRequest;
    } else if (due_ != wire::Type::kAckRequest) {
        due_ = has_partner_ ? wire::Type::kConnectReply : wire::Type::kConnectRequest;
    }
}

void Lifecycle::on_ack_wanted() noexcept {
    if (is_connected()) on_retry();
}

void Lifecycle::on_close() noexcept {
    closed_ = true;
    library_owns_ = false;
    if (phase_ == Phase::kEstablished) phase_ = Phase::kDraining;
}

void Lifecycle::on_end(Cause cause, std::uint8_t detail) noexcept {
    assert(!has_ended() && cause != Cause::kNone);
    cause_ = cause;
    cause_detail_ = detail;
    const bool announces = has_partner_ && is_ours_to_announce(cause);
    phase_ = announces ? Phase::kAnnouncing : Phase::kEnded;
    due_ = announces ? wire::Type::kClose : wire::Type::kAck;
}

void Lifecycle::on_close_settled() noexcept {
    assert(has_ended());
    phase_ = Phase::kEnded;
    due_ = wire::Type::kAck;
}

Status Lifecycle::send_status() const noexcept {
    if (has_ended()) return status();
    if (closed_) return Status::kCanceled;
    return phase_ == Phase::kUnconnected ? Status::kInvalidState : Status::kOk;
}

const char* to_string(Lifecycle::Phase phase) noexcept {
    constexpr std::array kNames{"unconnected", "locating",    "queued",   "requesting", "half-open",
                                "paired",      "established", "draining", "announcing", "ended"};
    return kNames[static_cast<std::size_t>(phase)];
}

}  // namespace uct_ud
