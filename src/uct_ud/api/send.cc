// The calls that send. The four kinds of message differ only in how they fill a buffer.
#include "uct_ud/api/call.h"
#include "uct_ud/ops/outgoing_parts.h"

namespace uct_ud {
namespace {

using Bytes = std::span<const std::byte>;

// A body has size(), which is known before a buffer is taken; prepare(), which may fail or change
// the size; and write(), which copies what prepare() has not.
struct Prepared {
    Status status = Status::kOk;
    std::size_t size = 0;  // of what is in the buffer after the header
    std::uint32_t user_pieces = 0;
    Urgency urgency = Urgency::kNone;
};

struct ShortBody {
    Bytes data;

    [[nodiscard]] std::size_t size() const noexcept { return data.size(); }
    Prepared prepare(Engine& /*engine*/, Flow& /*flow*/, Skb& /*skb*/) const noexcept {
        return {.size = size()};
    }
    void write(std::byte* at) const noexcept { copy_bytes(at, data); }
};

// A header and a payload, the usual two pieces, get code of their own without loops.
template <std::size_t kCount = std::dynamic_extent>
struct IovBody {
    explicit IovBody(std::span<const Bytes, kCount> its_pieces) noexcept : pieces{its_pieces} {
        for (const Bytes piece : pieces) total += std::min(piece.size(), kMaxEager + 1);
    }

    [[nodiscard]] std::size_t size() const noexcept { return total; }
    Prepared prepare(Engine& /*engine*/, Flow& /*flow*/, Skb& /*skb*/) const noexcept {
        return {.size = size()};
    }
    void write(std::byte* at) const noexcept {
        for (const Bytes piece : pieces) {
            copy_bytes(at, piece);
            at += piece.size();
        }
    }

    std::span<const Bytes, kCount> pieces;
    std::size_t total = 0;
};

struct PackedBody {
    Endpoint::PackCallback pack;
    void* arg;

    [[nodiscard]] static std::size_t size() noexcept { return 0; }
    Prepared prepare(Engine& /*engine*/, Flow& flow, Skb& skb) const noexcept {
        const std::size_t room = flow.peer().max_payload();
        const std::size_t size = pack(arg, {skb.data() + wire::kHeaderSize, room});
        return {size <= room ? Status::kOk : Status::kTooLarge, size};
    }
    static void write(std::byte* /*at*/) noexcept {}
};

template <std::size_t kCount>
struct ZeroCopyBody {
    Bytes header;
    std::span<const RegisteredBytes, kCount> payload;
    Completion* completion;

    [[nodiscard]] std::size_t size() const noexcept {
        std::size_t size = std::min<std::size_t>(header.size(), kMaxMtu);
        for (const RegisteredBytes& piece : payload) size += piece.bytes.size();
        return size;
    }
    static void write(std::byte* /*at*/) noexcept {}
    static bool is_used(const RegisteredBytes& piece) noexcept { return !piece.bytes.empty(); }
    [[nodiscard]] bool start_operation(Flow& flow) const noexcept {
        Operation* operation = flow.completions().start(completion, true);
        if (operation == nullptr) return false;
        for (const RegisteredBytes& piece : payload) {
            if (is_used(piece)) operation->use(*piece.region);
        }
        flow.completions().await_next_packet(*operation);
        return true;
    }
    [[gnu::always_inline]] Prepared prepare(Engine& engine, Flow& flow, Skb& skb) const noexcept {
        const bool repeats =
            kCount == 1 && flow.completions().repeat_last(completion, payload[0].region);
        if (!repeats && !start_operation(flow)) return {Status::kNoMemory};
        const std::size_t most = engine.granted().max_zero_copy_iov;
        const bool copies = payload.size() > most &&
                            std::cmp_greater(std::ranges::count_if(payload, is_used), most);
        skb.own.length = wire::kHeaderSize;
        skb.append(header);
        for (const RegisteredBytes& piece : payload) {
            if (!is_used(piece)) continue;
            copies ? skb.append(piece.bytes) : skb.attach(piece.bytes, piece.region->key());
            if (!copies) flow.sender().tally().bytes += piece.bytes.size();
        }
        // A caller who waits for each completion has only this one in flight.
        const bool alone = completion != nullptr && flow.sender().window().size() == 0;
        const bool signal = engine.operations().needs_signal();
        return {Status::kInProgress, skb.own.length - wire::kHeaderSize, skb.marks.user_piece_count,
                alone ? Urgency::kAck : (signal ? Urgency::kSignal : Urgency::kCompletion)};
    }
};

// kOk if a packet with this much after its header may now enter the window of the connection.
Status admit(Engine& engine, Connection& connection, std::size_t size) noexcept {
    const Status status = connection.lifecycle().send_status();
    if (status != Status::kOk) return status;
    Flow* flow = engine.endpoints().activate(connection);
    return flow != nullptr ? flow->sender().admit(size) : Status::kNoMemory;
}

template <class Body>
constexpr bool kIsShort = std::is_same_v<Body, ShortBody>;

// The commonest way to join a bundle, which needs no call.
template <class Body>
[[gnu::always_inline]] inline bool repeats_in_bundle(Flow* flow, HandlerId id,
                                                     const Body& body) noexcept {
    if constexpr (kIsShort<Body>) {
        return flow != nullptr && is_tiny(body.data) &&
               flow->sender().repeat_in_bundle(id, body.data);
    }
    return false;
}

// Requires the gate. With `kFast` also Sender::is_fast(), and otherwise that it has been admitted.
template <bool kFast, class Body>
[[gnu::always_inline]] inline Status fill_and_send(Engine& engine, Flow& flow, HandlerId id,
                                                   const Body& body) noexcept {
    Transmitter& tx = engine.port().tx();
    Sender& sender = flow.sender();
    Skb& skb = tx.take();
    std::byte* const payload = skb.data() + wire::kHeaderSize;
    const auto [status, size, user_pieces, urgency] = body.prepare(engine, flow, skb);
    if (is_error(status)) [[unlikely]] {
        tx.ledger().release(skb);
        return status;
    }
    skb.own.length = static_cast<std::uint32_t>(wire::kHeaderSize + size);
    if (kFast && urgency != Urgency::kAck && user_pieces <= 1) [[likely]] {
        sender.tally().add(size);
        sender.enter_fast(skb, id, flow.receiver(), engine.port().time().last());
        body.write(payload);  // last, so that little has to outlive a copy
        const Destination& to = sender.destination();
        user_pieces == 0 ? tx.post_fast(skb, to)
                         : tx.post_fast_pair(skb, to, urgency == Urgency::kSignal);
        return status;
    }
    body.write(payload);
    if (!kIsShort<Body> && urgency == Urgency::kNone && sender.add_to_bundle(id, {payload, size})) {
        tx.ledger().release(skb);
    } else {
        sender.tally().add(size);
        sender.enter_window(skb, wire::Type::kMessage, id, urgency);
    }
    return status;
}

// Requires the gate. A message that joins a bundle needs neither a buffer nor room in the window.
template <class Body>
[[gnu::noinline]] Status send_checked(Connection& connection, HandlerId id, Body body) noexcept {
    Engine& engine = engine_of(connection.owner());
    if constexpr (kIsShort<Body>) {
        Flow* flow = connection.flow();
        if (flow != nullptr && engine.port().tx().in_batch() &&
            body.size() <= connection.max_payload() &&
            flow->sender().add_to_bundle(id, body.data)) {
            return Status::kOk;
        }
    }
    engine.scheduler().look_again();
    const Status status = admit(engine, connection, body.size());
    return status == Status::kOk ? fill_and_send<false>(engine, *connection.flow(), id, body)
                                 : status;
}

template <class Body>
[[gnu::noinline]] Status send_locked(Connection& connection, HandlerId id, Body body) noexcept {
    return change_with(engine_of(connection.owner()),
                       [&] { return send_checked(connection, id, body); });
}

template <class Body>
[[gnu::always_inline]] inline Status send(Endpoint* endpoint, HandlerId id, Body body) noexcept {
    auto& connection = *static_cast<Connection*>(endpoint);
    Engine& engine = engine_of(connection.owner());
    CallGate::State state = 0;
    if (!engine.gate().try_enter(state)) [[unlikely]]
        return send_locked(connection, id, body);
    Flow* flow = body.size() <= connection.max_payload() ? connection.flow() : nullptr;
    Status status = Status::kOk;
    if (flow != nullptr && flow->sender().is_fast(engine.port().tx()) && flow->is_watched())
        [[likely]] {
        status = fill_and_send<true>(engine, *flow, id, body);
    } else if (!repeats_in_bundle(flow, id, body)) {
        status = send_checked(connection, id, body);
    }
    engine.gate().leave_fast(state);
    return status;
}

[[gnu::noinline, gnu::flatten]] Status send_iov(Endpoint* endpoint, HandlerId id,
                                                std::span<const Bytes> pieces) noexcept {
    return send(endpoint, id, IovBody<>{pieces});
}

template <std::size_t kCount>
[[gnu::noinline, gnu::flatten]] Status send_zero_copy(
    Endpoint* endpoint, HandlerId id, Bytes header,
    std::span<const RegisteredBytes, kCount> payload, Completion* completion) noexcept {
    const Regions& regions = engine_of(endpoint->iface()).regions();
    const auto is_valid = [&regions](const RegisteredBytes& piece) {
        return piece.bytes.empty() || regions.cover(piece);
    };
    if (payload.size() >= kMaxPieces || !std::ranges::all_of(payload, is_valid)) {
        return Status::kInvalidArgument;
    }
    return send(endpoint, id, ZeroCopyBody<kCount>{header, payload, completion});
}

[[gnu::noinline]] Status send_in_parts(Endpoint* endpoint, HandlerId id, IovBody<> body) noexcept {
    auto& connection = *static_cast<Connection*>(endpoint);
    Engine& engine = engine_of(connection.owner());
    return change_with(engine, [&] {
        if (body.size() > kMaxEager) return Status::kTooLarge;
        const Status status = admit(engine, connection, 0);
        if (status != Status::kOk) return status;
        if (send_parts(*connection.flow(), id, body.pieces, body.size())) return Status::kOk;
        engine.endpoints().end(connection, Cause::kNoMemory);
        return connection.lifecycle().status();
    });
}

}  // namespace

Status Endpoint::am_eager(HandlerId id, Bytes data) noexcept {
    const Status status = am_short(id, data);
    return status == Status::kTooLarge ? send_in_parts(this, id, IovBody<>{{&data, 1}}) : status;
}

Status Endpoint::am_eager_iov(HandlerId id, std::span<const Bytes> pieces) noexcept {
    const Status status = am_short_iov(id, pieces);
    return status == Status::kTooLarge ? send_in_parts(this, id, IovBody<>{pieces}) : status;
}

[[gnu::flatten]] Status Endpoint::am_short(HandlerId id, Bytes data) noexcept {
    return send(this, id, ShortBody{data});
}

[[gnu::flatten]] Status Endpoint::am_short_iov(HandlerId id,
                                               std::span<const Bytes> pieces) noexcept {
    return pieces.size() == 2 ? send(this, id, IovBody<2>{pieces.first<2>()})
                              : send_iov(this, id, pieces);
}

[[gnu::flatten]] Status Endpoint::am_bcopy(HandlerId id, PackCallback pack, void* arg) noexcept {
    return pack != nullptr ? send(this, id, PackedBody{pack, arg}) : Status::kInvalidArgument;
}

Status Endpoint::am_zcopy(HandlerId id, Bytes header, std::span<const RegisteredBytes> payload,
                          Completion* completion) noexcept {
    return payload.size() == 1 ? send_zero_copy(this, id, header, payload.first<1>(), completion)
                               : send_zero_copy(this, id, header, payload, completion);
}

Status Endpoint::am_large(HandlerId id, Bytes header, RegisteredBytes payload,
                          Completion* completion) noexcept {
    return am_large_iov(id, header, {&payload, 1}, completion);
}

Status Endpoint::am_large_iov(HandlerId id, Bytes header, std::span<const RegisteredBytes> payload,
                              Completion* completion) noexcept {
    auto& connection = *static_cast<Connection*>(this);
    Engine& engine = engine_of(iface());
    return change_with(engine, [&] {
        std::uint64_t room = wire::kMaxLargeSize;
        for (const RegisteredBytes& piece : payload) {
            if (piece.bytes.size() > room) return Status::kTooLarge;
            room -= piece.bytes.size();
            if (piece.region != nullptr && !engine.regions().cover(piece)) {
                return Status::kInvalidArgument;
            }
        }
        const std::size_t size = std::min<std::size_t>(header.size(), kMaxMtu);
        const Status status = admit(engine, connection, wire::kTransferSize + size);
        if (status != Status::kOk) return status;
        return connection.flow()->outgoing().offer(id, header, payload, completion);
    });
}

Status Endpoint::add_pending(PendingRequest& request) noexcept {
    auto& connection = *static_cast<Connection*>(this);
    Engine& engine = engine_of(iface());
    return change_with(engine, [&] {
        if (request.callback == nullptr) return Status::kInvalidArgument;
        const Status status = admit(engine, connection, 0);
        if (status != Status::kNoResource) return status == Status::kOk ? Status::kBusy : status;
        connection.flow()->pending().push(request);
        return Status::kOk;
    });
}

}  // namespace uct_ud
