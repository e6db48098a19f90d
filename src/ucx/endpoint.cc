#include "ucx/endpoint.h"

#include <cstdio>
#include <cstdlib>
#include <new>
#include <utility>

#include "common/about_peer.h"
#include "ucx/libuct.h"
#include "ucx/selection.h"
#include "ucx/status.h"

namespace uct_ud::ucx {
namespace {

// A reset loses what the peer has in flight, so a cancel first gives it time to acknowledge.
constexpr std::chrono::milliseconds kCancelGrace{200};
constexpr std::size_t kMostPieces = 1 + kMostIov;

}  // namespace

Endpoint::Endpoint(Context& context, Connection& connection, bool paired) noexcept
    : uct_ep_t{context.iface},
      context_{context},
      connection_{&connection},
      paired_{paired},
      completions_{context.operations, *this},
      checks_{context.operations, *this},
      accesses_{context.operations, *this, context.fences} {
    connection.attach(*this);
    context.endpoints.push_back(*this);
}

void Endpoint::destroy() noexcept {
    if (std::exchange(destroyed_, true)) return;
    if (!pending_.empty()) {
        UCTUD_UCX_LOG(UCS_LOG_LEVEL_WARN,
                      "endpoint %p was destroyed with pending requests: purge them first",
                      static_cast<void*>(static_cast<uct_ep_h>(this)));
        pending_ = {};
    }
    if (completions_.holds_user_memory() || accesses_.completions().holds_user_memory()) {
        reset_connection();
        // The caller may reuse its buffers as soon as we return.
        static_cast<void>(context_.library->await_device());
    }
    leave_connection();
    state_ = State::kCanceled;
    Context::Member::unlink();
    context_.agenda.retire(*this);
    checks_.abandon();
    completions_.abandon();
    accesses_.completions().abandon();
}

void Endpoint::leave_connection() noexcept {
    if (connection_ == nullptr) return;
    std::exchange(connection_, nullptr)->detach(state_ == State::kCanceled);
}

void Endpoint::reset_connection() noexcept {
    accesses_.drop_questions(Status::kCanceled);
    if (connection_ != nullptr) std::exchange(connection_, nullptr)->reset();
}

// Messages go to the handlers of the peer's interface, so that also serves a paired endpoint.
void Endpoint::reconnect() noexcept {
    const Address peer = connection_->endpoint().peer_address();
    const Result<Connection*> connection = Connection::open(context_, &peer);
    if (!connection) return fail(connection.error());
    leave_connection();
    connection_ = *connection;
    connection_->attach(*this);
    paired_ = false;
    state_ = State::kOpen;
    if (!pending_.empty()) connection_->request_turn();
}

ucs_status_t Endpoint::get_address(uct_ep_addr_t* address) const noexcept {
    if (connection_ == nullptr) return UCS_ERR_CANCELED;
    const Address own = connection_->endpoint().address();
    std::ranges::copy(own.bytes(), reinterpret_cast<std::byte*>(address));
    return UCS_OK;
}

ucs_status_t Endpoint::connect(const Address& peer) noexcept {
    if (connection_ == nullptr) return UCS_ERR_CANCELED;
    std::unique_ptr<Address> partner{new (std::nothrow) Address{peer}};
    if (partner == nullptr) return UCS_ERR_NO_MEMORY;
    if (const Error error = connection_->endpoint().connect(peer)) return report(error);
    partner_ = std::move(partner);
    return UCS_OK;
}

bool Endpoint::is_connected_to(const Address& peer, bool is_endpoint) const noexcept {
    if (connection_ == nullptr) return false;
    return is_endpoint ? partner_ != nullptr && *partner_ == peer
                       : connection_->endpoint().peer_address().iface_id() == peer.iface_id();
}

inline bool Endpoint::may_send() const noexcept {
    return state_ == State::kOpen && (pending_.empty() || in_turn_) && !accesses_.holds_sends();
}

// Returns UCS_OK if a send may go ahead, and otherwise what to refuse it with.
inline ucs_status_t Endpoint::admit(HandlerId id) noexcept {
    return id < UCT_AM_ID_MAX && may_send() ? UCS_OK : admit_slowly(id);
}

[[gnu::cold]] [[gnu::noinline]] ucs_status_t Endpoint::admit_slowly(HandlerId id) noexcept {
    if (id >= UCT_AM_ID_MAX) {
        return report({Status::kInvalidArgument, "active message id %u is above the last, %u", id,
                       static_cast<unsigned>(UCT_AM_ID_MAX - 1)});
    }
    if (state_ == State::kDisconnected) reconnect();
    if (state_ == State::kPeerLeft) fail(connection_->error());
    if (may_send()) return UCS_OK;
    if (state_ == State::kCanceled) return UCS_ERR_CANCELED;
    return state_ == State::kFailed ? failure_ : UCS_ERR_NO_RESOURCE;
}

// The library may know of a failure before its error handler has told us.
inline ucs_status_t Endpoint::outcome(Status status) const noexcept {
    if (status == Status::kOk) [[likely]]
        return UCS_OK;
    if (is_error(status) && is_error(connection_->endpoint().status())) return UCS_ERR_NO_RESOURCE;
    return to_ucs(status);
}

ucs_status_t Endpoint::am_short(HandlerId id, std::span<const Bytes> pieces) noexcept {
    if (const ucs_status_t refusal = admit(id); refusal != UCS_OK) return refusal;
    const Status status = connection_->sender().am_short_iov(id, pieces);
    return status == Status::kTooLarge ? send_in_parts(id, pieces) : outcome(status);
}

ssize_t Endpoint::am_bcopy(HandlerId id, uct_pack_callback_t pack, void* arg) noexcept {
    if (const ucs_status_t refusal = admit(id); refusal != UCS_OK) return refusal;
    // UCT's callback is not told how much room there is.
    constexpr std::size_t kNotPacked = SIZE_MAX;
    std::size_t size = kNotPacked;
    const Status status = connection_->sender().am_bcopy(id, [&](std::span<std::byte> buffer) {
        if (buffer.size() >= context_.sizes.fragment) size = pack(buffer.data(), arg);
        return size;
    });
    if (status == Status::kOk) [[likely]]
        return static_cast<ssize_t>(size);
    if (status == Status::kTooLarge && size == kNotPacked) return pack_aside(id, pack, arg);
    return outcome(status);
}

ucs_status_t Endpoint::am_zcopy(HandlerId id, Bytes header,
                                std::span<const RegisteredBytes> payload,
                                uct_completion_t* completion) noexcept {
    if (const ucs_status_t refusal = admit(id); refusal != UCS_OK) return refusal;
    for (const RegisteredBytes& piece : payload) {
        if (piece.region == nullptr && !piece.bytes.empty()) return send_copy(id, header, payload);
    }
    const Status status = completions_.track_send(completion, [&](Completion* ours) {
        return connection_->sender().am_zcopy(id, header, payload, ours);
    });
    if (status == Status::kInProgress) [[likely]]
        return UCS_INPROGRESS;
    return status == Status::kTooLarge ? send_copy(id, header, payload) : outcome(status);
}

[[gnu::noinline]] ucs_status_t Endpoint::send_copy(
    HandlerId id, Bytes header, std::span<const RegisteredBytes> payload) noexcept {
    std::array<Bytes, kMostPieces> pieces{header};
    std::ranges::transform(payload, pieces.begin() + 1, &RegisteredBytes::bytes);
    return am_short(id, std::span{pieces}.first(1 + payload.size()));
}

[[gnu::noinline]] ucs_status_t Endpoint::send_in_parts(HandlerId id,
                                                       std::span<const Bytes> pieces) noexcept {
    const std::size_t most = context_.sizes.message;
    std::size_t size = 0;
    for (const Bytes piece : pieces) size += std::min(piece.size(), most + 1);
    if (size > most)
        return report({Status::kTooLarge, "a message may have at most %zu bytes", most});
    return outcome(connection_->sender().am_eager_iov(id, pieces));
}

// The library has just admitted a send, so it will take what is packed.
[[gnu::noinline]] ssize_t Endpoint::pack_aside(HandlerId id, uct_pack_callback_t pack,
                                               void* arg) noexcept {
    const Bytes message{context_.scratch.data(), pack(context_.scratch.data(), arg)};
    const ucs_status_t status = send_in_parts(id, {&message, 1});
    return status == UCS_OK ? std::ssize(message) : ssize_t{status};
}

ucs_status_t Endpoint::put_zcopy(const Access& access, std::span<const RegisteredBytes> payload,
                                 uct_completion_t* completion) noexcept {
    if (const ucs_status_t refusal = admit(); refusal != UCS_OK) return refusal;
    if (access.size == 0) return UCS_OK;
    return outcome(accesses_.put(connection_->sender(), access, payload, completion));
}

ucs_status_t Endpoint::get_zcopy(const Access& access, std::span<std::byte> buffer,
                                 uct_completion_t* completion) noexcept {
    if (const ucs_status_t refusal = admit(); refusal != UCS_OK) return refusal;
    if (access.size == 0) return UCS_OK;
    return outcome(accesses_.get(connection_->sender(), access, buffer, completion));
}

bool Endpoint::on_answer(Offer& answer) noexcept {
    if (!accesses_.has_questions()) return false;
    accesses_.on_answer(connection_->endpoint(), answer);
    return true;
}

ucs_status_t Endpoint::pending_add(uct_pending_req_t* request, unsigned flags) noexcept {
    const bool must_wait = state_ == State::kOpen ? !pending_.empty() || accesses_.holds_sends() ||
                                                        connection_->wait_for_room()
                                                  : state_ == State::kFailing;
    if (!must_wait) return UCS_ERR_BUSY;
    pending_.push_back(request, (flags & UCT_CB_FLAG_ASYNC) != 0);
    return UCS_OK;
}

void Endpoint::pending_purge(uct_pending_purge_callback_t callback, void* arg) noexcept {
    for (PendingQueue purged = std::exchange(pending_, {}); !purged.empty();) {
        uct_pending_req_t* request = purged.pop_front();
        if (callback != nullptr) callback(request, arg);
    }
}

bool Endpoint::wants_turn() const noexcept {
    return state_ == State::kOpen && !pending_.empty() && !accesses_.holds_sends();
}

bool Endpoint::take_turn() noexcept {
    if (!wants_turn()) return false;
    const bool is_async = pending_.first_is_async();
    if (context_.agenda.in_background() && !is_async) return false;
    uct_pending_req_t* request = pending_.pop_front();
    in_turn_ = true;
    const ucs_status_t status = request->func(request);
    in_turn_ = false;
    if (status != UCS_OK && !destroyed_) pending_.push_front(request, is_async);
    return status == UCS_OK || status == UCS_INPROGRESS;
}

Status Endpoint::add_barriers(uct_completion_t* completion, Operation::Kind kind) noexcept {
    const Status sends = completions_.add_barrier(completion, kind, Status::kOk);
    return accesses_.completions().add_barrier(completion, kind, sends);
}

ucs_status_t Endpoint::flush(uct_completion_t* completion) noexcept {
    if (state_ == State::kDisconnected || state_ == State::kPeerLeft ||
        state_ == State::kCanceled) {
        return to_ucs(add_barriers(completion, Operation::kFlush));
    }
    // UCP 1.22 says that it has handled every failure. But it then cancels an endpoint that has
    // error handling, and flushes one that has none. It does so too while a job's ranks leave.
    if (in_error_handler_ && lost_data_ && failure_ != UCS_ERR_CONNECTION_RESET &&
        is_called_by_ucp()) [[unlikely]] {
        report_unhandled();
    }
    if (!may_send()) return admit();
    if (paired_ && partner_ == nullptr) return UCS_OK;
    // The library's flush waits for its transfers, and the completions of later sends must not.
    const bool is_slow = !accesses_.completions().empty() || connection_->is_serving();
    Completions& list = is_slow ? accesses_.after_fences() : completions_;
    const auto start = [this](Completion* ours) { return connection_->flush(ours); };
    const Status status =
        completion == nullptr ? start(nullptr) : list.track(completion, Operation::kFlush, start);
    if (status == Status::kOk) return to_ucs(add_barriers(completion, Operation::kFlush));
    return outcome(is_slow ? completions_.add_barrier(completion, Operation::kFlush, status)
                           : status);
}

ucs_status_t Endpoint::cancel(uct_completion_t* completion) noexcept {
    if (std::exchange(state_, State::kCanceled) != State::kCanceled) {
        reset_at_ = std::chrono::steady_clock::now() + kCancelGrace;
        continue_cancel();
        checks_.abandon();
    }
    return to_ucs(add_barriers(completion, Operation::kOther));
}

void Endpoint::continue_cancel() noexcept {
    if (connection_ == nullptr) return;
    if (is_idle()) return leave_connection();
    if (std::chrono::steady_clock::now() < reset_at_) return context_.agenda.schedule(*this);
    reset_connection();
}

// UCX's transports take a check, and calls after it, until progress reports the failure. The
// background thread may have seen the peer leave, so a new connection has to take them.
void Endpoint::fail_in_progress() noexcept {
    cause_.reset(new (std::nothrow) Error{connection_->error()});
    if (cause_ == nullptr) return;
    reconnect();
    context_.agenda.schedule(*this);
}

ucs_status_t Endpoint::check(uct_completion_t* completion) noexcept {
    if (state_ == State::kOpen && paired_ && connection_->peer_has_ended()) {
        fail(about_peer(connection_->endpoint(),
                        {Status::kClosedByPeer, "it has destroyed its endpoint: connect again"}));
    }
    if (state_ == State::kPeerLeft) fail_in_progress();
    if (state_ != State::kOpen) {
        const ucs_status_t refusal = admit();
        if (state_ != State::kOpen) return refusal;
    }
    if (completion == nullptr && !checks_.empty()) return UCS_OK;
    const Status status = checks_.track(completion, Operation::kOther, [this](Completion* ours) {
        return connection_->endpoint().check(ours);
    });
    return outcome(completion == nullptr && status == Status::kInProgress ? Status::kOk : status);
}

ucs_status_t Endpoint::invalidate() noexcept {
    if (state_ == State::kOpen || state_ == State::kDisconnected || state_ == State::kPeerLeft) {
        fail({Status::kTimedOut, "the endpoint was invalidated by its user"}, UCS_LOG_LEVEL_DEBUG);
    }
    return UCS_OK;
}

void Endpoint::on_end(const Error& error, Connection::End end) noexcept {
    using End = Connection::End;
    accesses_.drop_questions(error.status());
    if (state_ != State::kOpen) return reset_connection();
    lost_data_ = end == End::kLostData;
    const bool is_asked_for =
        completions_.has_failed() || checks_.has_failed() || accesses_.completions().has_failed() ||
        (context_.has_keepalive && to_ucs(error.status()) == UCS_ERR_ENDPOINT_TIMEOUT);
    const bool peer_left = end == End::kPeerLeft || (end == End::kPeerReset && paired_);
    if (lost_data_ || is_asked_for || (peer_left && !pending_.empty())) return fail(error);
    // Processes of a job leave one by one, and with UCX's own UD nobody takes that for an error.
    state_ = peer_left ? State::kPeerLeft : State::kDisconnected;
    if (!pending_.empty()) reconnect();
}

void Endpoint::fail(const Error& error) noexcept {
    const bool orderly = error.status() == Status::kClosedByPeer;
    fail(error, orderly ? UCS_LOG_LEVEL_DIAG : context_.failure_level);
}

void Endpoint::fail(const Error& error, ucs_log_level_t level) noexcept {
    report(error, level);
    failure_ = to_ucs(error.status());
    cause_.reset(new (std::nothrow) Error{error});
    last_message_ = context_.deferred;
    state_ = State::kFailing;
    completions_.await();
    checks_.await();
    reset_connection();
    context_.agenda.schedule(*this);
}

bool Endpoint::run() noexcept {
    bool called = completions_.finish_ended();
    called |= checks_.finish_ended();
    called |= accesses_.completions().finish_ended();
    if (destroyed_) return called;
    if (wants_turn()) connection_->request_turn();
    // As on RC, nothing follows an access that was refused.
    if (state_ == State::kOpen && accesses_.completions().has_failed() &&
        !is_error(connection_->endpoint().status())) {
        lost_data_ = true;
        fail(about_peer(connection_->endpoint(),
                        {Status::kDeclined,
                         "it refused a get or a put: the key must be valid, and cover the bytes"}));
    }
    if (state_ == State::kCanceled) continue_cancel();
    if (cause_ != nullptr && (state_ == State::kOpen || state_ == State::kDisconnected)) {
        lost_data_ = connection_->has_undelivered();
        fail(Error{*cause_});
    }
    if (state_ != State::kFailing) return called;
    if (!is_idle() || !checks_.empty()) return called;
    if (context_.delivered < last_message_) {
        return context_.agenda.schedule(*this), called;
    }
    call_error_handler();
    return true;
}

void Endpoint::call_error_handler() noexcept {
    state_ = State::kFailed;
    in_error_handler_ = true;
    if (libuct().fail_endpoint(iface, this, failure_) != UCS_OK) report_unhandled();
    in_error_handler_ = false;
}

void Endpoint::report_unhandled() const noexcept {
    const char* cause = cause_ != nullptr ? cause_->message() : libuct().status_string(failure_);
    if (!lost_data_) {
        UCTUD_UCX_LOG(UCS_LOG_LEVEL_ERROR, "no error handler took a failure: %s", cause);
        return;
    }
    // The peer would wait for those messages for ever. UCX's log may be off, or in a file.
    std::fprintf(stderr,
                 "uctud: aborting, as messages were lost and no error handler took that: %s\n",
                 cause);
    std::abort();
}

}  // namespace uct_ud::ucx
