#include "fabric/transport/connection.h"

#include "common/about_peer.h"
#include "fabric/base/process.h"

namespace uct_ud::fabric {

// In one of an endpoint's callbacks closing needs no memory, so that is made up for here.
Connection* Connection::of(Endpoint& endpoint) noexcept {
    auto* connection = static_cast<Connection*>(endpoint.user_data());
    if (connection != nullptr) [[likely]]
        return connection;
    log(LogLevel::kError, "out of memory: dropped a peer's connection");
    static_cast<void>(endpoint.close(CloseMode::kCancel));
    return nullptr;
}

template <Kind kKind>
auto& Connection::consumer() noexcept {
    if constexpr (kKind == Kind::kSend) {
        return inbox_;
    } else if constexpr (kKind < Kind::kAnswer) {
        return target_;
    } else {
        return initiator_;
    }
}

template <HandlerId kId>
[[gnu::flatten]] void Connection::receive(const Message& part) {
    constexpr bool kIsShort = kId >= ShortForm::kFirstId;
    constexpr Kind kKind = kIsShort ? Kind::kSend : Kind{kId};
    if (kKind != Kind::kAnswer && services_.closing) [[unlikely]] {
        lacks_parts_ = false;
        return;
    }
    Bytes bytes = part.data();
    if (part.offset() == 0) [[likely]] {
        const Envelope envelope = kIsShort ? ShortForm{kId}.decode(bytes, part.whole_size())
                                           : Envelope::decode(kKind, bytes, part.whole_size());
        require(!lacks_parts_);
        if (kKind == Kind::kFlow) return initiator_.on_flow(envelope);
        consumer<kKind>().begin(envelope);
    }
    consumer<kKind>().append(bytes);
    lacks_parts_ = !part.is_last_part();
    if (part.is_last_part()) consumer<kKind>().complete();
}

template <class Body>
void Connection::guard(Body body) noexcept {
    try {
        body();
    } catch (const Violation&) {
        abort(Status::kProtocolError);
    } catch (const std::bad_alloc&) {
        abort(Status::kNoMemory);
    }
}

template <HandlerId kId>
void Connection::on_message(void* /*unused*/, Message& message) noexcept {
    Connection* self = of(message.endpoint());
    if (self != nullptr) self->guard([&] { self->receive<kId>(message); });
}

template <Kind kKind>
void Connection::on_offer(void* services, Message& header, Offer& offer) noexcept {
    const bool is_dropped = kKind != Kind::kAnswer && static_cast<Services*>(services)->closing;
    // To decline a message is to discard it, and its send would succeed.
    if (is_dropped && kKind == Kind::kSend) return;
    OfferPtr undecided{&offer};
    Connection* self = of(header.endpoint());
    if (self == nullptr || is_dropped) return;
    self->guard([&] {
        Bytes bytes = header.data();
        const Envelope envelope = Envelope::decode(kKind, bytes, bytes.size() + offer.size());
        require(bytes.empty() && !self->lacks_parts_);
        self->outbox_.mark_early_sends();
        self->consumer<kKind>().on_offer(envelope, undecided);
    });
}

void Connection::install_handlers(Iface& iface, Services& services) noexcept {
    [&]<HandlerId... kIds>(std::integer_sequence<HandlerId, kIds...>) {
        (iface.set_part_handler(kIds, on_message<kIds>, nullptr), ...);
    }(std::make_integer_sequence<HandlerId, kHandlerCount>{});
    iface.set_offer_handler(id_of(Kind::kSend), on_offer<Kind::kSend>, &services);
    iface.set_offer_handler(id_of(Kind::kWrite), on_offer<Kind::kWrite>, &services);
    iface.set_offer_handler(id_of(Kind::kAnswer), on_offer<Kind::kAnswer>, &services);
}

Connection::Connection(Endpoint& endpoint, PeerRef peer, Services& services) noexcept
    : endpoint_{endpoint},
      peer_{std::move(peer)},
      services_{services},
      outbox_{endpoint, services} {
    endpoint_.adopt();
    endpoint_.set_user_data(this);
    peer_->connections.push_back(*this);
    peer_->failed_a_receive = false;
}

void Connection::offer_to_send() noexcept {
    if (peer_->initiator != nullptr) return;
    peer_->initiator = &initiator_;
    peer_->failure = Status::kOk;
    peer_->silence = {};
}

bool Connection::is_idle() const noexcept {
    return initiator_.is_idle() && !lacks_parts_ && !inbox_.is_receiving() &&
           !target_.is_receiving();
}

void Connection::doubt() noexcept {
    if (peer_->initiator == &initiator_ && is_idle() && endpoint_.stats().unacknowledged == 0) {
        peer_->initiator = nullptr;
    }
    static_cast<void>(endpoint_.check());
}

void Connection::revisit() noexcept {
    inbox_.update_flow();
    outbox_.pump();
}

void Connection::dissolve() noexcept {
    abandon(Failure::of(Status::kCanceled));
    delete this;
}

void Connection::abandon(const Failure& failure) noexcept {
    initiator_.abandon(failure);
    target_.abandon();
    inbox_.abandon(failure);
}

[[gnu::noinline]] void Connection::abort(Status reason) noexcept {
    // The program gets its buffers back before the library's completions run.
    static_cast<void>(endpoint_.cancel());
    static_cast<void>(endpoint_.iface().await_device());
    if (reason != Status::kNoMemory) {
        return end(about_peer(
            endpoint_,
            {reason,
             "it sent what the uctud provider never does: use the same release everywhere"}));
    }
    const Error error = about_peer(
        endpoint_, {reason, "out of memory for its unexpected messages: post receives sooner"});
    // The sender takes our end for a close, and so would not stop the job either.
    if (services_.reporters[FI_RECV].needs_context) {
        tell_of_loss(error.message());
        end_job();
    }
    end(error);
}

void Connection::end(const Error& error) noexcept {
    const bool lapsed = endpoint_.lapsed();
    const bool lost_early_sends = outbox_.lost_early_sends();
    const bool is_harmless = lapsed && !lost_early_sends && is_idle();
    const bool has_left = !lapsed && error.status() == Status::kClosedByPeer;
    log(has_left ? LogLevel::kDebug : (is_harmless ? LogLevel::kInfo : LogLevel::kWarning),
        error.message());
    abandon(Failure::of(error.status(), error.message()));
    static_cast<void>(endpoint_.close(CloseMode::kCancel));

    Route::unlink();
    if (peer_->initiator == &initiator_) peer_->initiator = nullptr;
    if (peer_->initiator == nullptr && !is_harmless) peer_->fail(error);
    if (peer_->gone()) services_.matcher.fail_receives_from(*peer_);
    const bool is_known = initiator_.reported_failure() || peer_->failed_a_receive;
    if ((lost_early_sends || initiator_.failed_silently()) && !is_known) {
        report_lost_sends(error, has_left);
    }
    delete this;
}

void Connection::report_lost_sends(const Error& error, bool has_left) noexcept {
    const Reporter& sends = services_.reporters[FI_SEND];
    const bool can_tell = sends.can_tell(nullptr);
    if (can_tell) sends.fail({.flags = FI_SEND}, Failure::of(error.status(), error.message()));
    // A peer that has closed its endpoint waits for nothing.
    if (has_left) return;
    tell_of_loss(error.message());
    if (!can_tell && !services_.closing) end_job();
}

}  // namespace uct_ud::fabric
