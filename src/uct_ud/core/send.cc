#include "uct_ud/core/send.h"

#include "uct_ud/core/failure.h"

namespace uct_ud {
namespace {

// A large message keeps the window full, so others may wait in it and go first.
constexpr std::uint32_t kRoomBesideTransfers = 8;
constexpr std::uint32_t kLongestUnsignaledZeroCopy = 15;

// Fair shares: whoever waits for the device or the pool is not overtaken by other endpoints.
bool must_wait_for_others(const Flow& flow) noexcept {
    if (flow.in_pending_turn) return false;
    const auto& senders = flow.connection.engine.senders;
    const bool others = !senders.empty() && (&senders.front() != &flow || &senders.back() != &flow);
    return others || !flow.pending.empty();
}

void reopen_quick_path(Flow& flow) noexcept {
    Engine& engine = flow.connection.engine;
    if (engine.tx.in_batch() || !engine.senders.empty() || engine.armed) return;
    allow_quick_sends(flow);
    engine.tx.allow_quick();
}

// Sends the message that is in place in `skb`, in a bundle if it is small and others may follow.
void send_message(Flow& flow, Skb& skb, HandlerId id, std::size_t size) noexcept {
    Transmitter& tx = flow.connection.engine.tx;
    std::byte* body = skb.data() + wire::kHeaderSize;
    wire::Type type = wire::Type::kMessage;
    const wire::Record record{id, size};
    if (tx.in_batch() && 4 * record.length() <= flow.connection.max_payload) {
        if (flow.bundle.append(id, {body, size})) {
            tx.ledger().release(skb);
            return;
        }
        std::byte* data = body + wire::kRecordHeaderSize;
        std::memmove(data, body, size);
        std::memset(data + size, 0, wire::padded(size) - size);
        wire::store(body, record.header());
        size = record.length();
        type = wire::Type::kBundle;
    }
    skb.own.length = static_cast<std::uint32_t>(wire::kHeaderSize + size);
    enter_window(flow, skb, type, id, Urgency::kNone);
    reopen_quick_path(flow);
}

// The window and the pool have been checked, so the callback must not change them. If it claims
// more than it was given, `skb` goes back.
std::optional<std::size_t> run_pack(Connection& connection, Skb& skb, Endpoint::PackCallback pack,
                                    void* arg) noexcept {
    Engine& engine = connection.engine;
    if (*engine.entry == Entry::kDirect) *engine.entry = Entry::kPacking;
    engine.packing = true;
    const std::size_t size = pack(arg, {skb.data() + wire::kHeaderSize, connection.max_payload});
    engine.packing = false;
    if (*engine.entry == Entry::kPacking) *engine.entry = Entry::kDirect;
    if (size <= connection.max_payload) [[likely]]
        return size;
    engine.tx.ledger().release(skb);
    return {};
}

void attach(Engine& engine, Skb& skb, Operation& operation,
            std::span<const RegisteredBytes> payload) noexcept {
    const auto pieces = static_cast<std::size_t>(std::ranges::count_if(
        payload, [](const RegisteredBytes& piece) { return !piece.bytes.empty(); }));
    const bool zero_copy = pieces <= engine.abilities.max_zero_copy_iov;
    std::size_t regions = 0;
    for (const RegisteredBytes& piece : payload) {
        if (piece.bytes.empty()) continue;
        operation.regions[regions++] = piece.region;
        ++piece.region->users;
        const auto length = static_cast<std::uint32_t>(piece.bytes.size());
        if (zero_copy) {
            attach_piece(skb, piece.bytes, piece.region->registration->key);
        } else {
            copy_bytes(skb.data() + skb.own.length, piece.bytes);
            skb.own.length += length;
        }
    }
}

}  // namespace

Status check_usable(const Connection& connection) noexcept {
    if (connection.failed()) return status_of(connection.cause);
    if (connection.closed()) return Status::kCanceled;
    return connection.host == nullptr ? Status::kInvalidState : Status::kOk;
}

bool has_message_window(const Flow& flow) noexcept {
    return has_window_room(flow, flow.streaming.empty() ? 0 : kRoomBesideTransfers);
}

bool has_message_room(Flow& flow) noexcept {
    Transmitter& tx = flow.connection.engine.tx;
    return has_message_window(flow) && tx.can_take_data(flow.window.size()) &&
           (!posts_at_once(flow) || tx.can_post_data());
}

Status admit_send(Connection& connection, std::size_t size) noexcept {
    if (const Status status = check_usable(connection); status != Status::kOk) return status;
    if (size > connection.max_payload) return Status::kTooLarge;
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    return !must_wait_for_others(*flow) && has_message_room(*flow) ? Status::kOk
                                                                   : Status::kNoResource;
}

Status send_short(Connection& connection, HandlerId id, std::span<const Bytes> pieces) noexcept {
    std::size_t size = 0;
    for (const Bytes piece : pieces) size += std::min<std::size_t>(piece.size(), kMaxMtu);
    if (const Status status = admit_send(connection, size); status != Status::kOk) return status;
    Skb& skb = connection.engine.tx.take();
    std::byte* at = skb.data() + wire::kHeaderSize;
    for (const Bytes piece : pieces) {
        copy_bytes(at, piece);
        at += piece.size();
    }
    send_message(*connection.flow, skb, id, size);
    return Status::kOk;
}

Status send_packed(Connection& connection, HandlerId id, Endpoint::PackCallback pack,
                   void* arg) noexcept {
    if (pack == nullptr) return Status::kInvalidArgument;
    if (can_send_quickly(connection)) return send_packed_quickly(connection, id, pack, arg);
    if (const Status status = admit_send(connection, 0); status != Status::kOk) return status;
    Skb& skb = connection.engine.tx.take();
    const auto size = run_pack(connection, skb, pack, arg);
    if (!size) return Status::kTooLarge;
    send_message(*connection.flow, skb, id, *size);
    return Status::kOk;
}

Status send_packed_quickly(Connection& connection, HandlerId id, Endpoint::PackCallback pack,
                           void* arg) noexcept {
    Skb& skb = connection.engine.tx.take_quick();
    const auto size = run_pack(connection, skb, pack, arg);
    if (!size) return Status::kTooLarge;
    if (!connection.flow->times_sends) wake(*connection.flow);
    send_quickly(*connection.flow, connection.engine.tx, skb, id, *size);
    return Status::kOk;
}

bool is_registered(const Engine& engine, const RegisteredBytes& piece) noexcept {
    return piece.region != nullptr && piece.region->iface == &engine &&
           piece.region->contains(piece.bytes);
}

bool try_zero_copy(Connection& connection, HandlerId id, Bytes header,
                   const RegisteredBytes& payload, Completion* completion) noexcept {
    Engine& engine = connection.engine;
    const std::size_t size = payload.bytes.size();
    if (!can_send_quickly(connection) || size > connection.max_payload ||
        header.size() > connection.max_payload - size || size == 0 ||
        engine.abilities.max_zero_copy_iov == 0 || !is_registered(engine, payload)) {
        return false;
    }
    Flow& flow = *connection.flow;
    if (flow.window.size() == 0 || !flow.times_sends) return false;
    Operation* operation = engine.operations.start(&flow, completion, true);
    if (operation == nullptr) return false;

    Skb& skb = engine.tx.take_quick();
    copy_bytes(skb.data() + wire::kHeaderSize, header);
    skb.own.length = static_cast<std::uint32_t>(wire::kHeaderSize + header.size());
    attach_piece(skb, payload.bytes, payload.region->registration->key);
    operation->regions[0] = payload.region;
    ++payload.region->users;
    enter_window_quickly(flow, skb, id);
    await_window(flow, *operation);
    const bool signal = engine.operations.needs_signal() ||
                        engine.tx.ledger().unsignaled() >= kLongestUnsignaledZeroCopy;
    engine.tx.post_quick_with_user_piece(skb, flow.destination, signal);
    return true;
}

Status send_zero_copy(Connection& connection, HandlerId id, Bytes header,
                      std::span<const RegisteredBytes> payload, Completion* completion) noexcept {
    Engine& engine = connection.engine;
    if (payload.size() > engine.abilities.max_iov) return Status::kInvalidArgument;
    std::size_t size = std::min<std::size_t>(header.size(), kMaxMtu);
    for (const RegisteredBytes& piece : payload) {
        if (!piece.bytes.empty() && !is_registered(engine, piece)) return Status::kInvalidArgument;
        size += piece.bytes.size();
    }
    if (const Status status = admit_send(connection, size); status != Status::kOk) return status;
    Flow& flow = *connection.flow;
    Operation* operation = engine.operations.start(&flow, completion, true);
    if (operation == nullptr) return Status::kNoMemory;

    Skb& skb = engine.tx.take();
    copy_bytes(skb.data() + wire::kHeaderSize, header);
    skb.own.length = static_cast<std::uint32_t>(wire::kHeaderSize + header.size());
    attach(engine, skb, *operation, payload);
    operation->psn = flow.window.next().next();
    flow.awaiting_ack.push_back(*operation);
    // A caller who waits for each completion has only this one in flight.
    const bool alone = completion != nullptr && flow.window.size() == 0;
    enter_window(flow, skb, wire::Type::kMessage, id, alone ? Urgency::kAck : Urgency::kCompletion);
    reopen_quick_path(flow);
    return Status::kInProgress;
}

Status add_pending(Connection& connection, PendingRequest& request) noexcept {
    if (request.callback == nullptr) return Status::kInvalidArgument;
    const Status status = admit_send(connection, 0);
    if (status != Status::kNoResource) return status == Status::kOk ? Status::kBusy : status;
    Flow& flow = *connection.flow;
    flow.pending.push_back(request);
    flow.quick_sends = 0;
    flow.bundle.seal();
    wake(flow);
    return Status::kOk;
}

}  // namespace uct_ud
