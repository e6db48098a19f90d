#include "uct_ud/api/access.h"
#include "uct_ud/core/close.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/failure.h"
#include "uct_ud/core/flush.h"
#include "uct_ud/core/inspect.h"
#include "uct_ud/core/notice.h"
#include "uct_ud/core/send.h"
#include "uct_ud/core/transfer.h"

namespace uct_ud {
namespace {

Connection& connection_of(Endpoint* endpoint) noexcept {
    return *static_cast<Connection*>(endpoint);
}
const Connection& connection_of(const Endpoint* endpoint) noexcept {
    return *static_cast<const Connection*>(endpoint);
}

// Returns false, having done nothing, if the message needs more thought. Requires a flow, and a
// size within the limit.
[[gnu::always_inline]] inline bool try_short(Flow& flow, Transmitter& tx, HandlerId id,
                                             Bytes data) noexcept {
    if (flow.quick_sends == 0 || !tx.is_quick()) return false;
    if (!flow.times_sends && !flow.awake) [[unlikely]]
        return false;
    send_quickly(flow, tx, tx.take_quick(), id, data.size(), data);
    return true;
}

bool try_any_short(Connection& connection, HandlerId id, Bytes data) noexcept {
    Flow* flow = connection.flow;
    if (flow == nullptr || data.size() > connection.max_payload) return false;
    if (!flow->times_sends) wake(*flow);
    return try_short(*flow, connection.engine.tx, id, data) || flow->bundle.append(id, data);
}

[[gnu::noinline]] Status any_short(Connection& connection, HandlerId id, Bytes data) noexcept {
    if (*connection.engine.entry == Entry::kDirect && try_any_short(connection, id, data))
        return Status::kOk;
    return with_access(connection.engine, [&] {
        return try_any_short(connection, id, data) ? Status::kOk
                                                   : send_short(connection, id, {&data, 1});
    });
}

// Apart from am_short(), so that adding to a bundle need not save the registers that this uses.
[[gnu::noinline]] Status tiny_short(Connection& connection, HandlerId id, Bytes data,
                                    Flow& flow) noexcept {
    if (!is_tiny(data) || flow.quick_sends == 0) __builtin_unreachable();
    return try_short(flow, connection.engine.tx, id, data) ? Status::kOk
                                                           : any_short(connection, id, data);
}

[[gnu::noinline]] Status any_packed(Connection& connection, HandlerId id,
                                    Endpoint::PackCallback pack, void* arg) noexcept {
    return with_access(connection.engine, [&] { return send_packed(connection, id, pack, arg); });
}

[[gnu::noinline]] Status any_zero_copy(Connection& connection, HandlerId id, Bytes header,
                                       std::span<const RegisteredBytes> payload,
                                       Completion* completion) noexcept {
    return with_access(connection.engine,
                       [&] { return send_zero_copy(connection, id, header, payload, completion); });
}

}  // namespace

Status Endpoint::am_short(HandlerId id, Bytes data) noexcept {
    Connection& connection = connection_of(this);
    // With no call to memcpy in the way, this keeps everything in registers.
    if (is_tiny(data) && *connection.engine.entry == Entry::kDirect && connection.flow != nullptr)
        [[likely]] {
        Flow& flow = *connection.flow;
        if (flow.quick_sends > 0) return tiny_short(connection, id, data, flow);
        if (flow.bundle.repeat(id, data)) return Status::kOk;
    }
    return any_short(connection, id, data);
}

Status Endpoint::am_short_iov(HandlerId id, std::span<const Bytes> pieces) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return send_short(connection, id, pieces); });
}

[[gnu::flatten]] Status Endpoint::am_bcopy(HandlerId id, PackCallback pack, void* arg) noexcept {
    Connection& connection = connection_of(this);
    if (*connection.engine.entry == Entry::kDirect && pack != nullptr &&
        can_send_quickly(connection)) [[likely]] {
        return send_packed_quickly(connection, id, pack, arg);
    }
    return any_packed(connection, id, pack, arg);
}

[[gnu::flatten]] Status Endpoint::am_zcopy(HandlerId id, Bytes header,
                                           std::span<const RegisteredBytes> payload,
                                           Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    if (*connection.engine.entry == Entry::kDirect && payload.size() == 1 &&
        try_zero_copy(connection, id, header, payload[0], completion)) {
        return Status::kInProgress;
    }
    return any_zero_copy(connection, id, header, payload, completion);
}

Status Endpoint::am_large(HandlerId id, Bytes header, RegisteredBytes payload,
                          Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine,
                       [&] { return send_large(connection, id, header, payload, completion); });
}

Status Endpoint::add_pending(PendingRequest& request) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return uct_ud::add_pending(connection, request); });
}

Status Endpoint::purge_pending() noexcept {
    Connection& connection = connection_of(this);
    Engine& engine = connection.engine;
    return with_access(engine, [&] {
        if (Flow* flow = connection.flow) {
            const bool was_in_callbacks = std::exchange(engine.in_callbacks, true);
            discard_pending(*flow, Status::kCanceled);
            engine.in_callbacks = was_in_callbacks;
            wake(*flow);
        }
        return Status::kOk;
    });
}

Status Endpoint::flush(Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return uct_ud::flush(connection, completion); });
}

Status Endpoint::cancel(Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return uct_ud::cancel(connection, completion); });
}

Status Endpoint::fence() noexcept { return status(); }

Status Endpoint::check(Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return uct_ud::check(connection, completion); });
}

Status Endpoint::close(CloseMode mode, Completion* completion) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine,
                       [&] { return uct_ud::close(connection, mode, completion); });
}

void Endpoint::adopt() noexcept {
    Connection& connection = connection_of(this);
    const Access access{connection.engine};
    if (connection.owner == Owner::kLibrary) connection.owner = Owner::kUser;
}

Error Endpoint::connect(const Address& peer) noexcept {
    Connection& connection = connection_of(this);
    return with_access(connection.engine, [&] { return connect_to_endpoint(connection, peer); });
}

Address Endpoint::address() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    const Psn first_psn =
        connection.flow != nullptr ? connection.flow->window.acked() : connection.next_psn;
    return wire::to_address({connection.engine.identity, connection.id, first_psn});
}

Address Endpoint::peer_address() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return connection.host != nullptr ? wire::to_address({.identity = connection.peer}) : Address{};
}

Status Endpoint::status() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return status_of(connection.cause);
}

Error Endpoint::error() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return error_of(connection);
}

bool Endpoint::connected() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return connection.handshake.established() && !connection.failed();
}

std::size_t Endpoint::max_message() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return connection.max_payload;
}

std::size_t Endpoint::max_large_header() const noexcept {
    return std::max(max_message(), wire::kTransferSize) - wire::kTransferSize;
}

Iface& Endpoint::iface() const noexcept { return connection_of(this).engine; }

void* Endpoint::user_data() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return connection.user_pointer;
}

void Endpoint::set_user_data(void* data) noexcept {
    Connection& connection = connection_of(this);
    const Access access{connection.engine};
    connection.user_pointer = data;
}

EndpointStats Endpoint::stats() const noexcept {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return stats_of(connection);
}

std::string Endpoint::dump() const {
    const Connection& connection = connection_of(this);
    const Access access{connection.engine};
    return dump_of(connection);
}

}  // namespace uct_ud
