#include "ucx/connection.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace uct_ud::ucx {
namespace {

// Fills `target` from the concatenation of `pieces`, from `offset` on.
void gather(std::span<const Bytes> pieces, std::size_t offset,
            std::span<std::byte> target) noexcept {
    for (Bytes piece : pieces) {
        const std::size_t skipped = std::min(offset, piece.size());
        piece = piece.subspan(skipped, std::min(piece.size() - skipped, target.size()));
        if (!piece.empty()) std::memcpy(target.data(), piece.data(), piece.size());
        target = target.subspan(piece.size());
        offset -= skipped;
    }
}

}  // namespace

Connection::Connection(uct_ud::Endpoint& endpoint, Agenda& agenda) noexcept
    : PendingRequest{.callback = on_turn}, endpoint_{endpoint}, agenda_{agenda} {
    member_.connection = this;
}

Connection* Connection::of(uct_ud::Endpoint& endpoint, Agenda& agenda, Set& set) noexcept {
    auto* connection = static_cast<Connection*>(endpoint.user_data());
    if (connection != nullptr) return connection;
    connection = new (std::nothrow) Connection{endpoint, agenda};
    if (connection == nullptr) return nullptr;
    endpoint.set_user_data(connection);
    set.push_back(connection->member_);
    return connection;
}

void Connection::detach(bool canceled) noexcept {
    user_ = nullptr;
    const Status flushed = flush(nullptr);
    if (is_error(flushed) || is_error(endpoint_.status())) return close(CloseMode::kCancel);
    may_owe_data_ = !canceled && (flushed != Status::kOk || has_backlog());
    owes_end_of_stream_ = true;
    continue_closing();
    if (wants_turn()) request_turn();
}

// By a rejection the peer can tell this from the close of our interface.
void Connection::reset() noexcept {
    retire();
    static_cast<void>(endpoint_.reject({}));
}

// Returns how much has gone in all.
std::size_t Connection::send_fragments(HandlerId id, std::span<const Bytes> pieces,
                                       std::size_t size, std::size_t sent) noexcept {
    const Batch batch{endpoint_.iface()};
    const std::size_t most = endpoint_.max_message();
    while (sent < size) {
        const std::size_t length = std::min(size - sent, most);
        const int last_id = (sent == 0 ? 0 : kLastFragment) + id;
        const auto wire_id = static_cast<HandlerId>(sent + length == size ? last_id : kFragment);
        const Status status = endpoint_.am_bcopy(wire_id, [&](std::span<std::byte> buffer) {
            if (length <= buffer.size()) gather(pieces, sent, buffer.first(length));
            return length;
        });
        if (status != Status::kOk) break;
        sent += length;
    }
    return sent;
}

Status Connection::send_in_fragments(HandlerId id, std::span<const Bytes> pieces,
                                     std::size_t size) noexcept {
    const std::size_t sent = send_fragments(id, pieces, size, 0);
    if (sent == size) return Status::kOk;
    try {
        backlog_.resize(size);
    } catch (const std::bad_alloc&) {
        if (sent > 0) abort({Status::kNoMemory, "out of memory for the rest of a message"});
        return Status::kNoMemory;
    }
    gather(pieces, sent, std::span{backlog_}.subspan(sent));
    backlog_sent_ = sent;
    backlog_id_ = id;
    request_turn();
    return Status::kOk;
}

bool Connection::send_backlog() noexcept {
    if (!has_backlog()) return true;
    const Bytes message = backlog_;
    backlog_sent_ = send_fragments(backlog_id_, {&message, 1}, message.size(), backlog_sent_);
    if (backlog_sent_ == message.size()) drop_backlog();
    return !has_backlog();
}

void Connection::drop_backlog() noexcept { backlog_ = std::vector<std::byte>{}; }

Status Connection::flush(Completion* completion) noexcept {
    // The user's requests may have been purged while we were queued for them.
    if (queued_ && !in_turn_ && !wants_turn()) static_cast<void>(endpoint_.purge_pending());
    return endpoint_.flush(completion);
}

bool Connection::wants_turn() const noexcept {
    return !closed_ &&
           (has_backlog() || owes_end_of_stream_ || (user_ != nullptr && user_->wants_turn()));
}

bool Connection::wait_for_room() noexcept {
    if (queued_ || has_backlog()) return true;
    queued_ = endpoint_.add_pending(*this) == Status::kOk;
    return queued_ || is_error(endpoint_.status());
}

void Connection::request_turn() noexcept {
    if (!queued_) queued_ = endpoint_.add_pending(*this) == Status::kOk;
    if (!queued_ && !is_error(endpoint_.status())) agenda_.schedule(*this);
}

bool Connection::take_turn() noexcept {
    if (!send_backlog()) return false;
    if (user_ != nullptr) return user_->take_turn();
    continue_closing();
    return !owes_end_of_stream_;
}

Status Connection::on_turn(PendingRequest& request, Status turn) noexcept {
    auto& self = static_cast<Connection&>(request);
    if (turn == Status::kOk) {
        self.in_turn_ = true;
        const bool moved = self.take_turn();
        self.in_turn_ = false;
        if (self.wants_turn() && (moved || !self.agenda_.in_background())) {
            return moved ? Status::kInProgress : Status::kNoResource;
        }
        // The next request may be one that only the application's thread can run.
        if (self.wants_turn()) self.agenda_.schedule(self);
    }
    self.queued_ = false;
    return Status::kOk;
}

bool Connection::run() noexcept {
    if (!queued_ && wants_turn()) queued_ = endpoint_.add_pending(*this) == Status::kOk;
    const bool had_backlog = has_backlog();
    const bool moved = !queued_ && wants_turn() && (take_turn() || had_backlog != has_backlog());
    if (wants_turn()) request_turn();
    return moved;
}

void Connection::continue_closing() noexcept {
    if (closed_ || !send_backlog()) return;
    if (peer_has_ended_) return close(may_owe_data_ ? CloseMode::kGraceful : CloseMode::kCancel);
    if (owes_end_of_stream_ && endpoint_.am_short(kEndOfStream, {}) == Status::kOk) {
        owes_end_of_stream_ = false;
    }
}

void Connection::close(CloseMode mode) noexcept {
    retire();
    static_cast<void>(endpoint_.close(mode));
}

void Connection::retire() noexcept {
    closed_ = true;
    user_ = nullptr;
    endpoint_.set_user_data(nullptr);
    static_cast<void>(endpoint_.purge_pending());
    member_.unlink();
    agenda_.retire(*this);
}

bool Connection::on_fragment(Bytes fragment, bool last, std::vector<std::byte>& spare) noexcept
    try {
    if (arrived_.empty()) {
        arrived_.swap(spare);
        arrived_.clear();
        arrived_.reserve(kMostMessageBytes);
    }
    if (arrived_.size() + fragment.size() > kMostMessageBytes) {
        abort(
            {Status::kProtocolError, "a peer sent a message of over %zu bytes", kMostMessageBytes});
        return false;
    }
    arrived_.insert(arrived_.end(), fragment.begin(), fragment.end());
    if (last) spare = std::exchange(arrived_, {});
    return last;
} catch (const std::bad_alloc&) {
    abort({Status::kNoMemory, "out of memory for a message that came in fragments"});
    return false;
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
    return {Status::kClosedByPeer,
            "the peer has reset the connection, as its endpoint failed, or was destroyed or "
            "canceled with operations outstanding: connect again"};
}

void Connection::on_failure() noexcept {
    user_ != nullptr ? user_->on_end(error(), how_it_ended()) : close(CloseMode::kCancel);
}

void Connection::abort(const Error& cause) noexcept {
    if (user_ != nullptr) user_->on_end(cause, End::kLostData);
    if (!closed_) reset();
}

void Connection::before_iface_close() noexcept {
    close(may_owe_data_ ? CloseMode::kGraceful : CloseMode::kCancel);
}

}  // namespace uct_ud::ucx
