#include "fabric/transport/connection.h"

namespace uct_ud::fabric {
namespace {

// Null if there was no memory for a Connection, nor to close the endpoint. In one of its callbacks
// closing needs none, so that is made up for here.
Connection* connection_of(Endpoint& endpoint) noexcept {
    auto* connection = static_cast<Connection*>(endpoint.user_data());
    if (connection != nullptr) [[likely]]
        return connection;
    log(LogLevel::kError, "out of memory: dropped a peer's connection");
    static_cast<void>(endpoint.close(CloseMode::kCancel));
    return nullptr;
}

}  // namespace

template <class Consumer>
void Connection::Stream::begin(Consumer& consumer, const Envelope& envelope, Bytes bytes) {
    consumer.begin(envelope);
    consumer.append(bytes);
    if (bytes.size() == envelope.payload_size()) [[likely]]
        return consumer.complete();
    sink = &consumer;
    missing = envelope.payload_size() - bytes.size();
}

void Connection::Stream::go_on(Bytes bytes) {
    require(missing != 0 && bytes.size() <= missing);
    missing -= bytes.size();
    sink->append(bytes);
    if (missing == 0) sink->complete();
}

template <Kind kKind>
void Connection::receive(Bytes bytes) {
    if (kKind == Kind::kMoreRequest) return requests_.go_on(bytes);
    if (kKind == Kind::kMoreAnswer) return answers_.go_on(bytes);
    const Envelope envelope = Envelope::decode(kKind, bytes);
    if (kKind < Kind::kMoreRequest) require(requests_.missing == 0);
    switch (kKind) {
        case Kind::kSend:
            return requests_.begin(inbox_, envelope, bytes);
        case Kind::kAnnounce:
            return inbox_.on_announce(envelope);
        case Kind::kPull:
            return initiator_.on_pull(envelope);
        case Kind::kRelease:
            return initiator_.on_release(envelope);
        case Kind::kAnswer:
            require(answers_.missing == 0);
            return answers_.begin(questions_, envelope, bytes);
        case Kind::kAbort:
            require(std::exchange(answers_.missing, 0) != 0);
            return questions_.abort(envelope.code);
        case Kind::kFlow:
            return initiator_.on_flow(envelope);
        default:
            return requests_.begin(target_, envelope, bytes);
    }
}

template <HandlerId kId>
[[gnu::flatten]] void Connection::receive_short(Bytes bytes) {
    const Envelope envelope = ShortForm{kId}.decode(bytes);
    require(requests_.missing == 0);
    inbox_.begin(envelope);
    inbox_.append(bytes);
    inbox_.complete();
}

template <HandlerId kId>
void Connection::on_message(void* services, Message& message) noexcept {
    if (static_cast<Services*>(services)->closing) [[unlikely]]
        return;
    Connection* self = connection_of(message.endpoint());
    if (self == nullptr) return;
    try {
        if constexpr (kId >= ShortForm::kFirstId) {
            self->receive_short<kId>(message.data());
        } else {
            self->receive<Kind{kId}>(message.data());
        }
    } catch (const Violation&) {
        self->abort(Status::kProtocolError);
    } catch (const std::bad_alloc&) {
        self->abort(Status::kNoMemory);
    }
}

void Connection::install_handlers(Iface& iface, Services& services) noexcept {
    [&]<HandlerId... kIds>(std::integer_sequence<HandlerId, kIds...>) {
        (iface.set_handler(kIds, on_message<kIds>, &services), ...);
    }(std::make_integer_sequence<HandlerId, kHandlerCount>{});
    const auto on_error = [](void*, Endpoint& endpoint, const Error& error) {
        if (Connection* self = connection_of(endpoint)) self->end(error);
    };
    iface.set_error_handler(on_error, nullptr);
}

Connection::Connection(Endpoint& endpoint, PeerRef peer, Services& services) noexcept
    : endpoint_{endpoint},
      peer_{std::move(peer)},
      services_{services},
      outbox_{endpoint, services.has_stalled} {
    endpoint_.adopt();
    endpoint_.set_user_data(this);
    ++peer_->connections;
    peer_->failed_a_receive = false;
    if (peer_->initiator == nullptr) {
        peer_->initiator = &initiator_;
        peer_->failure = Status::kOk;
    }
}

void Connection::revisit() noexcept {
    inbox_.update_flow();
    if (outbox_.has_work()) outbox_.pump();
}

void Connection::dissolve() noexcept {
    abandon(Failure::of(Status::kCanceled));
    delete this;
}

void Connection::abandon(const Failure& failure) noexcept {
    questions_.abandon(failure);
    outbox_.abandon(failure);
    initiator_.abandon(failure);
    inbox_.abandon(failure);
}

[[gnu::noinline]] void Connection::abort(Status reason) noexcept {
    end({reason, "%s",
         reason == Status::kNoMemory
             ? "out of memory for a peer's unexpected messages: post receives sooner"
             : "a peer sent what the uctud provider never does: use the same release everywhere"});
}

void Connection::end(const Error& error) noexcept {
    log(error.status() == Status::kClosedByPeer ? LogLevel::kDebug : LogLevel::kWarning,
        error.message());
    const bool lost_early_sends = outbox_.lost_early_sends();
    abandon(Failure::of(error.status(), error.message()));
    static_cast<void>(endpoint_.close(CloseMode::kCancel));

    --peer_->connections;
    if (peer_->initiator == &initiator_) {
        peer_->initiator = nullptr;
        peer_->failure = error.status();
        guarded([&] {
            peer_->failure_text = error.message();
            return 0;
        });
    }
    if (peer_->gone()) services_.matcher.fail_receives_from(*peer_);
    const bool is_known = initiator_.reported_failure() || peer_->failed_a_receive;
    if ((lost_early_sends || initiator_.failed_silently()) && !is_known) report_lost_sends(error);
    delete this;
}

void Connection::report_lost_sends(const Error& error) noexcept {
    const Reporter& sends = services_.reporters[FI_SEND];
    if (sends.can_name(nullptr)) {
        return sends.fail({.flags = FI_SEND}, Failure::of(error.status(), error.message()));
    }
    peer_->unreported_loss = error.status();
    log(LogLevel::kWarning,
        Error{error.status(), "completed sends may not have arrived: %s", error.message()}
            .message());
}

}  // namespace uct_ud::fabric
