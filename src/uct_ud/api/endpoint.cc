// The calls of an endpoint that send no message.
#include "uct_ud/api/call.h"
#include "uct_ud/endpoint/failure.h"
#include "uct_ud/endpoint/inspect.h"

namespace uct_ud {
namespace {

Connection& connection_of(Endpoint* endpoint) noexcept {
    return *static_cast<Connection*>(endpoint);
}

const Connection& connection_of(const Endpoint* endpoint) noexcept {
    return *static_cast<const Connection*>(endpoint);
}

// Returns `visit(engine, connection)` if the endpoint may be changed now.
template <class Visit>
auto change(Endpoint* endpoint, Visit visit) noexcept {
    Engine& engine = engine_of(endpoint->iface());
    return change_with(engine, [&] { return visit(engine, connection_of(endpoint)); });
}

}  // namespace

Status Endpoint::purge_pending() noexcept {
    return change(this, [](Engine& /*engine*/, Connection& connection) {
        if (Flow* flow = connection.flow()) flow->pending().discard(Status::kCanceled);
        return Status::kOk;
    });
}

Status Endpoint::flush(Completion* completion) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        return engine.flushes().flush(connection, completion);
    });
}

std::uint32_t Endpoint::mark() const noexcept {
    const Call call{engine_of(iface())};
    const auto [first, count] = undelivered_of(connection_of(this));
    Flow* const flow = connection_of(this).flow();
    const Psn next = first.plus(count);
    return (flow != nullptr ? flow->outgoing().before_segments(next) : next).raw();
}

bool Endpoint::has_delivered(std::uint32_t mark) const noexcept {
    const Call call{engine_of(iface())};
    const auto [first, count] = undelivered_of(connection_of(this));
    return Psn{mark}.ahead_of(first) - 1 >= count;
}

Status Endpoint::cancel(Completion* completion) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        return engine.endpoints().cancel(connection, completion);
    });
}

Status Endpoint::cancel_large(const Completion& completion) noexcept {
    return change(this, [&](Engine& /*engine*/, Connection& connection) {
        Flow* flow = connection.flow();
        const bool found = flow != nullptr && (flow->outgoing().cancel(completion) ||
                                               flow->incoming().cancel(completion));
        return found ? Status::kOk : Status::kBusy;
    });
}

Status Endpoint::fence() noexcept { return status(); }

Status Endpoint::check(Completion* completion) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        const Status status = connection.lifecycle().send_status();
        if (status != Status::kOk) return status;
        Flow* flow = engine.endpoints().activate(connection);
        return flow != nullptr ? flow->completions().check(completion) : Status::kNoMemory;
    });
}

void Endpoint::set_expecting(bool expecting) noexcept {
    static_cast<void>(change(this, [&](Engine& engine, Connection& connection) {
        connection.lifecycle().set_expecting(expecting);
        engine.loop().keepalive().watch(connection);
        return Status::kOk;
    }));
}

Status Endpoint::waive_rest() noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        Flow* const flow = engine.endpoints().activate(connection);
        if (flow == nullptr) return Status::kNoMemory;
        flow->sender().waive_rest();
        return Status::kOk;
    });
}

Status Endpoint::close(CloseMode mode, Completion* completion) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        return engine.endpoints().close(connection, mode, completion);
    });
}

Status Endpoint::reject(std::span<const std::byte> reason) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        return engine.endpoints().reject(connection, reason);
    });
}

std::span<const std::byte> Endpoint::private_data() const noexcept {
    const Connection& connection = connection_of(this);
    const Call call{engine_of(iface())};
    const Message* intro = engine_of(iface()).notifier().intro();
    if (intro != nullptr && &intro->endpoint() == this) return intro->data();
    const bool rejected = connection.lifecycle().cause() == Cause::kPeerRejected;
    return rejected ? connection.note().bytes() : std::span<const std::byte>{};
}

void Endpoint::adopt() noexcept {
    const Call call{engine_of(iface())};
    connection_of(this).lifecycle().on_adopt();
}

Error Endpoint::connect(const Address& peer) noexcept {
    return change(this, [&](Engine& engine, Connection& connection) {
        return engine.connector().connect_to_endpoint(connection, peer);
    });
}

Address Endpoint::address() const noexcept {
    const Connection& connection = connection_of(this);
    Engine& engine = engine_of(iface());
    const Call call{engine};
    const Flow* flow = connection.flow();
    const Psn first_psn =
        flow != nullptr ? flow->sender().window().acked() : connection.checkpoint().next_psn;
    return wire::to_address(
        {engine.port().current_identity(), connection.id(), first_psn, engine.port().origin().pid});
}

Address Endpoint::peer_address() const noexcept {
    const Connection& connection = connection_of(this);
    const Call call{engine_of(iface())};
    if (!connection.way()) return {};
    const PeerProcess& process = connection.process();
    return wire::to_address(
        {.identity = {process.device(), connection.incarnation()}, .pid = process.origin().pid});
}

std::string Endpoint::peer_name() const {
    const Call call{engine_of(iface())};
    return connection_of(this).process().describe().data();
}

Status Endpoint::status() const noexcept {
    const Call call{engine_of(iface())};
    return connection_of(this).lifecycle().status();
}

Error Endpoint::error() const noexcept {
    Engine& engine = engine_of(iface());
    const Call call{engine};
    return error_of(connection_of(this), engine.port());
}

bool Endpoint::lapsed() const noexcept {
    const Call call{engine_of(iface())};
    return is_lapse(connection_of(this).lifecycle().cause());
}

bool Endpoint::connected() const noexcept {
    const Call call{engine_of(iface())};
    return connection_of(this).lifecycle().is_connected();
}

std::size_t Endpoint::max_message() const noexcept {
    const Call call{engine_of(iface())};
    return connection_of(this).max_payload();
}

std::size_t Endpoint::max_large_header() const noexcept {
    return std::max(max_message(), wire::kTransferSize) - wire::kTransferSize;
}

Iface& Endpoint::iface() const noexcept { return connection_of(this).owner(); }

void* Endpoint::user_data() const noexcept {
    return connection_of(this).user_data_.load(std::memory_order_acquire);
}

void Endpoint::set_user_data(void* data) noexcept {
    connection_of(this).user_data_.store(data, std::memory_order_release);
}

EndpointStats Endpoint::stats() const noexcept {
    Engine& engine = engine_of(iface());
    const Call call{engine};
    return stats_of(connection_of(this), engine.port().config());
}

std::string Endpoint::dump() const {
    Engine& engine = engine_of(iface());
    const Call call{engine};
    return dump_of(connection_of(this), engine.port());
}

}  // namespace uct_ud
