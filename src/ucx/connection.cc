#include "ucx/connection.h"

#include <new>
#include "common/about_peer.h"

namespace uct_ud::ucx {
namespace {

// Then the library lets other connections send.
constexpr int kSendsPerTurn = 16;

}  // namespace

Connection::Connection(uct_ud::Endpoint& endpoint, Context& context) noexcept
    : PendingRequest{.callback = on_turn}, endpoint_{endpoint}, context_{context} {
    endpoint.set_user_data(this);
    context.connections.push_back(*this);
}

Connection* Connection::of(uct_ud::Endpoint& endpoint, Context& context) noexcept {
    auto* connection = static_cast<Connection*>(endpoint.user_data());
    return connection != nullptr ? connection : new (std::nothrow) Connection{endpoint, context};
}

Result<Connection*> Connection::open(Context& context, const Address* peer) noexcept {
    uct_ud::Iface& library = *context.library;
    const auto made = peer != nullptr ? library.connect(*peer) : library.create_endpoint();
    if (!made) return made.error();
    if (Connection* connection = of(**made, context)) return connection;
    static_cast<void>((*made)->close(CloseMode::kCancel));
    return Error{Status::kNoMemory, "out of memory for a connection"};
}

void Connection::detach(bool canceled) noexcept {
    user_ = nullptr;
    const Status flushed = flush(nullptr);
    if (is_error(flushed) || is_error(endpoint_.status())) return close(CloseMode::kCancel);
    may_owe_data_ = !canceled && flushed != Status::kOk;
    owes_end_of_stream_ = true;
    continue_closing();
    if (wants_turn()) request_turn();
}

// By a rejection the peer can tell this from the close of our interface.
void Connection::reset() noexcept {
    retire();
    static_cast<void>(endpoint_.reject({}));
}

Status Connection::flush(Completion* completion) noexcept {
    // The user's requests may have been purged while we were queued for them.
    if (queued_ && !in_turn_ && !wants_turn()) static_cast<void>(endpoint_.purge_pending());
    return endpoint_.flush(completion);
}

bool Connection::wants_turn() const noexcept {
    return !closed_ && (responder_.has_waiting() || owes_end_of_stream_ ||
                        (user_ != nullptr && user_->wants_turn()));
}

bool Connection::wait_for_room() noexcept {
    if (queued_) return true;
    queued_ = endpoint_.add_pending(*this) == Status::kOk;
    return queued_ || is_error(endpoint_.status());
}

void Connection::request_turn() noexcept {
    if (!queued_) queued_ = endpoint_.add_pending(*this) == Status::kOk;
    if (!queued_ && !is_error(endpoint_.status())) context_.agenda.schedule(*this);
}

bool Connection::serve() noexcept {
    if (std::exchange(has_sent_, false)) last_sent_ = endpoint_.mark();
    return responder_.serve();
}

// Returns whether anything moved on.
bool Connection::take_turn() noexcept {
    if (responder_.has_waiting() && serve()) return true;
    if (user_ != nullptr) return user_->take_turn();
    if (!owes_end_of_stream_) return false;
    continue_closing();
    return !owes_end_of_stream_;
}

Status Connection::on_turn(PendingRequest& request, Status turn) noexcept {
    auto& self = static_cast<Connection&>(request);
    if (turn == Status::kOk) {
        self.in_turn_ = true;
        int moves = 0;
        while (moves < kSendsPerTurn && self.wants_turn() && self.take_turn()) ++moves;
        self.in_turn_ = false;
        if (self.wants_turn()) {
            if (moves > 0) return Status::kInProgress;
            if (!self.context_.agenda.in_background()) return Status::kNoResource;
            // There was room, so what comes next needs the application's thread.
            self.context_.agenda.schedule(self);
        }
    }
    self.queued_ = false;
    return Status::kOk;
}

bool Connection::run() noexcept {
    if (!queued_ && wants_turn()) queued_ = endpoint_.add_pending(*this) == Status::kOk;
    const bool moved = !queued_ && wants_turn() && take_turn();
    if (wants_turn()) request_turn();
    return moved;
}

void Connection::continue_closing() noexcept {
    if (closed_) return;
    if (peer_has_ended_) return close(may_owe_data_ ? CloseMode::kGraceful : CloseMode::kCancel);
    if (!owes_end_of_stream_) return;
    // The peer need not hear it, if it closes meanwhile.
    static_cast<void>(endpoint_.waive_rest());
    owes_end_of_stream_ = endpoint_.am_short(kEndOfStream, {}) != Status::kOk;
}

void Connection::close(CloseMode mode) noexcept {
    retire();
    static_cast<void>(endpoint_.close(mode));
}

void Connection::retire() noexcept {
    closed_ = true;
    user_ = nullptr;
    responder_.abandon();
    endpoint_.set_user_data(nullptr);
    static_cast<void>(endpoint_.purge_pending());
    Context::Member::unlink();
    context_.agenda.retire(*this);
}

void Connection::on_access(Bytes request, Offer* put) noexcept {
    const std::optional<Access> access = Access::decode(request);
    const bool is_valid = access && (put == nullptr || put->size() == access->size);
    if (!is_valid || !responder_.push(*access, put)) {
        if (put != nullptr) put->decline();
        return abort(is_valid ? Error{Status::kNoMemory, "out of memory for its get or put"}
                              : foreign_peer());
    }
    serve();
    if (responder_.has_waiting()) request_turn();
}

void Connection::on_answer(Offer& answer) noexcept {
    if (user_ != nullptr && user_->on_answer(answer)) return;
    answer.decline();
    abort(foreign_peer());
}

void Connection::on_end_of_stream() noexcept {
    peer_has_ended_ = true;
    if (user_ == nullptr) continue_closing();
}

Connection::End Connection::how_it_ended() const noexcept {
    if (has_undelivered()) return End::kLostData;
    if (endpoint_.status() == Status::kRejected) return End::kPeerReset;
    return endpoint_.flush() == Status::kOk ? End::kPeerLeft : End::kBroken;
}

Error Connection::error() const noexcept {
    if (endpoint_.status() != Status::kRejected) return endpoint_.error();
    return about_peer(endpoint_,
                      {Status::kClosedByPeer,
                       "it has reset the connection, as its endpoint failed, or was destroyed or "
                       "canceled with operations outstanding: connect again"});
}

void Connection::on_failure() noexcept {
    user_ != nullptr ? user_->on_end(error(), how_it_ended()) : close(CloseMode::kCancel);
}

void Connection::abort(const Error& cause) noexcept {
    user_ != nullptr ? user_->on_end(about_peer(endpoint_, cause), End::kLostData) : reset();
}

void Connection::before_iface_close() noexcept {
    close(may_owe_data_ ? CloseMode::kGraceful : CloseMode::kCancel);
}

}  // namespace uct_ud::ucx
