#include "fabric/connection.h"

#include "fabric/attributes.h"
#include "fabric/object.h"
#include "fabric/provider.h"

namespace uct_ud::fabric {
namespace {

// Null if there was no memory for a Connection, nor to close the endpoint. In one of its callbacks
// closing needs none, so that is made up for here.
Connection* connection_of(Endpoint& endpoint) noexcept {
    auto* connection = static_cast<Connection*>(endpoint.user_data());
    if (connection == nullptr) static_cast<void>(endpoint.close(CloseMode::kCancel));
    return connection;
}

}  // namespace

template <class Handle>
bool Connection::receive(const Message& message, Handle handle) noexcept {
    Connection* self = connection_of(message.endpoint());
    if (self == nullptr) {
        log(LogLevel::kError, "out of memory: dropped a peer's message and its connection");
        return false;
    }
    const int outcome = guarded([&] { return handle(*self) ? 0 : -FI_EIO; });
    if (outcome == 0) return true;
    self->abort(outcome == -FI_ENOMEM ? Status::kNoMemory : Status::kProtocolError);
    return false;
}

void Connection::install_handlers(Iface& iface) noexcept {
    const auto on_start = [](void*, Message& message) {
        receive(message, [&](Connection& self) { return self.on_start(message.data()); });
    };
    const auto on_more = [](void*, Message& message) {
        receive(message, [&](Connection& self) { return self.on_more(message.data()); });
    };
    const auto on_notice = [](void*, Message& message) {
        receive(message, [&](Connection& self) { return self.on_notice(message.data()); });
    };
    const auto on_offer = [](void*, Message& header, Offer& offer) {
        // After the abort, so that the peer does not take it for a discard.
        if (!receive(header,
                     [&](Connection& self) { return self.on_offer(header.data(), offer); })) {
            offer.decline();
        }
    };
    const auto on_error = [](void*, Endpoint& endpoint, const Error& error) {
        if (Connection* self = connection_of(endpoint)) self->end(error);
    };
    iface.set_handler(kStartHandler, on_start, nullptr);
    iface.set_handler(kMoreHandler, on_more, nullptr);
    iface.set_handler(kNoticeHandler, on_notice, nullptr);
    iface.set_offer_handler(kStartHandler, on_offer, nullptr);
    iface.set_error_handler(on_error, nullptr);
}

Connection::Connection(Endpoint& endpoint, PeerRef peer, Matcher& matcher, const Reporter& sends,
                       bool& wants_retry) noexcept
    : endpoint_{endpoint},
      peer_{std::move(peer)},
      matcher_{matcher},
      sends_{sends},
      wants_retry_{wants_retry},
      sender_{endpoint, sends} {
    endpoint_.adopt();
    endpoint_.set_user_data(this);
    ++peer_->connections;
    peer_->failed_a_receive = false;
    if (peer_->sender == nullptr) {
        peer_->sender = &sender_;
        peer_->failure = Status::kOk;
    }
}

Connection::~Connection() { matcher_.abandon(assembly_, Failure::of(Status::kCanceled, "")); }

bool Connection::on_start(std::span<const std::byte> bytes) {
    const std::optional<Envelope> envelope = Envelope::decode(bytes);
    if (!envelope || assembly_.missing() != 0) return false;
    if (envelope->size > kEagerSize || bytes.size() > envelope->size) return false;
    matcher_.start(*envelope, *peer_, assembly_);
    matcher_.append(assembly_, bytes);
    if (envelope->size > kInjectSize) limit_unexpected();
    return true;
}

bool Connection::on_more(std::span<const std::byte> bytes) noexcept {
    if (bytes.size() > assembly_.missing()) return false;
    matcher_.append(assembly_, bytes);
    return true;
}

bool Connection::on_notice(std::span<const std::byte> bytes) noexcept {
    return bytes.size() == 1 && sender_.on_notice(static_cast<Notice>(bytes[0]));
}

bool Connection::on_offer(std::span<const std::byte> header, Offer& offer) {
    std::optional<Envelope> envelope = Envelope::decode(header);
    if (!envelope || !header.empty() || assembly_.missing() != 0) return false;
    envelope->size = offer.size();
    matcher_.offer(*envelope, *peer_, offer);
    limit_unexpected();
    return true;
}

void Connection::limit_unexpected() noexcept {
    sender_.ask_to_hold_back(peer_->unexpected_bytes > kUnexpectedBytesPerPeer);
}

void Connection::abort(Status reason) noexcept {
    abort_reason_ = reason;
    callback = [](Completion& self) { static_cast<Connection&>(self).end_aborted(); };
    const Status status = endpoint_.cancel(this);
    abort_stalled_ = is_error(status);
    if (status == Status::kOk) {
        end_aborted();
    } else if (abort_stalled_) {
        // Completions that refer to us are still to come. This stops the traffic without memory.
        static_cast<void>(endpoint_.cancel());
        wants_retry_ = true;
    }
}

void Connection::retry_abort() noexcept {
    if (abort_stalled_) abort(abort_reason_);
}

void Connection::end_aborted() noexcept {
    end({abort_reason_, "%s",
         abort_reason_ == Status::kNoMemory
             ? "out of memory for a peer's unexpected messages: post receives sooner"
             : "a peer sent what the uctud provider never does: use the same release everywhere"});
}

void Connection::end(const Error& error) noexcept {
    const std::unique_ptr<Connection> owner{this};
    log(error.status() == Status::kClosedByPeer ? LogLevel::kDebug : LogLevel::kWarning,
        error.message());
    const Failure failure = Failure::of(error.status(), error.message());
    const bool lost_packets = endpoint_.stats().unacknowledged != 0;
    static_cast<void>(endpoint_.purge_pending());
    sender_.fail(failure);
    static_cast<void>(endpoint_.close(CloseMode::kCancel));

    matcher_.abandon(assembly_, failure);
    --peer_->connections;
    if (peer_->sender == &sender_) {
        peer_->sender = nullptr;
        peer_->failure = error.status();
        guarded([&] {
            peer_->failure_text = error.message();
            return 0;
        });
    }
    if (peer_->gone()) matcher_.fail_receives_from(*peer_);
    if (!sender_.lost_silently(lost_packets) || peer_->failed_a_receive) return;
    if (sends_.can_name(nullptr)) {
        sends_.fail({.flags = FI_SEND}, failure);
        return;
    }
    peer_->unreported_loss = error.status();
    log(LogLevel::kWarning,
        Error{error.status(), "completed sends may not have arrived: %s", error.message()}
            .message());
}

}  // namespace uct_ud::fabric
