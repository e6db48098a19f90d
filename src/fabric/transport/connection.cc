#include "fabric/transport/connection.h"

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
    services_.note(*this);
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
        case Kind::kUnmatched:
            return initiator_.on_unmatched(envelope);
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
    Connection* self = of(message.endpoint());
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
}

Connection::Connection(Endpoint& endpoint, PeerRef peer, Services& services) noexcept
    : endpoint_{endpoint},
      peer_{std::move(peer)},
      services_{services},
      outbox_{endpoint, *this, services} {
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

bool Connection::is_owed() const noexcept {
    return !questions_.empty() || initiator_.has_announced() || requests_.missing != 0;
}

void Connection::doubt() noexcept {
    const bool is_idle =
        !is_owed() && initiator_.backlog() == 0 && endpoint_.stats().unacknowledged == 0;
    if (is_idle && peer_->initiator == &initiator_) peer_->initiator = nullptr;
    static_cast<void>(endpoint_.check());
}

void Connection::update_expectation() noexcept {
    if (is_expecting_ == is_owed()) return;
    is_expecting_ = !is_expecting_;
    endpoint_.set_expecting(is_expecting_);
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
    if (reason != Status::kNoMemory) {
        return end(
            {reason,
             "a peer sent what the uctud provider never does: use the same release everywhere"});
    }
    const Error error{reason,
                      "out of memory for a peer's unexpected messages: post receives sooner"};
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
    const bool is_harmless = lapsed && !lost_early_sends && !is_owed() && initiator_.backlog() == 0;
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
