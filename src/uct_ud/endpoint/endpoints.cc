#include "uct_ud/endpoint/endpoints.h"

#include "uct_ud/endpoint/failure.h"
#include "uct_ud/endpoint/inspect.h"

namespace uct_ud {

Error closing_error() noexcept {
    return Error{Status::kInvalidState, "the interface is closing: open another"};
}

Endpoints::~Endpoints() {
    table_.for_each([this](Connection& connection) { destroy(connection); });
}

Error Endpoints::check_can_create() const noexcept {
    const Port& port = services_.port;
    if (closing_) return closing_error();
    if (port.failure()) return port.failure();
    if (table_.size() >= port.config().max_endpoints) {
        return Error{Status::kLimitReached,
                     "the interface has its limit of %u endpoints: close some and call "
                     "progress(), or raise UCTUD_MAX_ENDPOINTS",
                     port.config().max_endpoints};
    }
    return {};
}

Connection* Endpoints::create() noexcept {
    Connection* connection = table_.create(iface_);
    if (connection == nullptr) return nullptr;
    const auto random_psn = static_cast<std::uint32_t>(random_.next());
    connection->save({.next_psn = Psn{first_psn_.value_or(random_psn)}});
    return connection;
}

bool Endpoints::locate(Connection& connection, const wire::AddressFields& peer,
                       const Approach& approach) noexcept {
    Port& port = services_.port;
    PeerProcess process;
    if (!process.locate(port.sites(), peer.identity.device, peer.pid)) return false;
    const Way way = port.remotes().acquire(peer.identity, approach);
    if (!way) return false;
    connection.locate(process, peer.identity.incarnation, way, port.device().address.mtu);
    if (connection.flow_ != nullptr) connection.flow_->follow_way();
    return true;
}

Flow* Endpoints::make_flow(Connection& connection) noexcept {
    Flow* flow = connection.flow_ = flows_.create(services_, connection);
    if (flow == nullptr) return nullptr;
    active_.push_back(*flow);
    if (connection.lifecycle().is_refusing()) flow->stop_delivering();
    flow->wake();
    return flow;
}

void Endpoints::deactivate(Flow& flow) noexcept {
    assert(!flow.has_outstanding());
    add_traffic(services_.port.counters(), flow);
    flow.connection().save(flow.checkpoint());
    flow.connection().flow_ = nullptr;
    flows_.destroy(flow);
    if (active_.empty()) services_.port.trim();
}

void Endpoints::retire(Flow& flow) noexcept {
    const Lifecycle& lifecycle = flow.lifecycle();
    if (lifecycle.has_ended() && (lifecycle.is_closed() || lifecycle.library_owns())) {
        return destroy(flow.connection());
    }
    deactivate(flow);
}

void Endpoints::destroy(Connection& connection) noexcept {
    if (observer_ != nullptr) observer_->before_destroy(connection);
    handshakes_.leave(connection);
    if (connection.flow_ != nullptr) deactivate(*connection.flow_);
    if (connection.way()) services_.port.remotes().release(connection.way());
    table_.destroy(connection);
}

void Endpoints::log_end(const Connection& connection) noexcept {
    Port& port = services_.port;
    const Lifecycle& lifecycle = connection.lifecycle();
    const Cause cause = lifecycle.cause();
    if (!lifecycle.is_shown() || is_wanted(cause)) return;
    const bool orderly = lifecycle.is_orderly_end();
    port.counters().endpoint_failures += orderly || cause == Cause::kAbandoned ? 0 : 1;
    const LogLevel level = orderly ? LogLevel::kInfo : LogLevel::kError;
    if (port.log().wants(level))
        port.log().write(level, "%s", error_of(connection, port).message());
}

void Endpoints::end(Connection& connection, Cause cause, std::uint8_t detail) noexcept {
    Lifecycle& lifecycle = connection.lifecycle();
    if (cause == Cause::kNone || lifecycle.has_ended()) return;
    handshakes_.leave(connection);
    table_.unshare(connection);
    lifecycle.on_end(cause, detail);
    if (Flow* flow = activate(connection)) {  // without one, only status() tells
        flow->abort(lifecycle.status());
        flow->owe_error_handler(lifecycle.is_shown() && !lifecycle.is_closed() &&
                                cause != Cause::kCanceled);
    }
    if (lifecycle.lost_data()) note_loss(lifecycle);
    log_end(connection);
}

void Endpoints::note_loss(const Lifecycle& lifecycle) noexcept {
    if (closing_ && close_status_ == Status::kOk) close_status_ = lifecycle.status();
}

void Endpoints::end_by_close(Flow& flow) noexcept {
    const bool abandons =
        flow.lifecycle().lost_data() || flow.outgoing().size() > 0 || flow.sender().owes_data();
    const Cause orderly = flow.lifecycle().is_refusing() ? Cause::kDrained : Cause::kClosed;
    end(flow.connection(), abandons ? Cause::kAbandoned : orderly);
}

Status Endpoints::cancel(Connection& connection, Completion* completion) noexcept {
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    const bool closed = connection.lifecycle().is_closed();
    const bool outstanding = flow->has_outstanding();
    if (outstanding && completion != nullptr) {
        if (closed) return Status::kInvalidState;
        if (!flow->completions().add_cancel(*completion)) return Status::kNoMemory;
    }
    connection.lifecycle().on_adopt();
    flow->stop_delivering();
    flow->owe_error_handler(false);
    flow->wake_now();
    end(connection, Cause::kCanceled);
    if (!closing_) flow->send_control();  // the last callbacks of a close may have no device
    return outstanding ? Status::kInProgress : Status::kOk;
}

Status Endpoints::close(Connection& connection, CloseMode mode, Completion* completion) noexcept {
    // Iface::close() closes them all, and its callbacks may then call this.
    if (connection.lifecycle().is_closed()) return Status::kOk;
    Flow* flow = activate(connection);
    if (flow == nullptr) return Status::kNoMemory;
    // The error handler will not run, so the result of the close must tell of the loss.
    const bool untold = mode == CloseMode::kGraceful && flow->has_untold_loss();
    const bool outstanding = flow->has_outstanding() || untold;
    if (outstanding && completion != nullptr && !flow->completions().add_close(*completion)) {
        return Status::kNoMemory;
    }
    if (untold) note_loss(connection.lifecycle());
    if (!flow->has_drained()) connection.lifecycle().on_drain_cut_short();
    connection.lifecycle().on_close();
    table_.unshare(connection);
    flow->begin_draining();
    if (mode == CloseMode::kCancel || !outstanding) {
        end_by_close(*flow);
        flow->send_control();
    }
    return outstanding ? Status::kInProgress : Status::kOk;
}

Status Endpoints::reject(Connection& connection, std::span<const std::byte> reason) noexcept {
    static_assert(kMaxPrivateData == wire::kMaxPrivateData);
    if (connection.lifecycle().is_open()) {
        // No fault of the reason may let the peer in.
        Note& note = connection.note();
        if (!note.assign(reason.first(std::min(reason.size(), kMaxPrivateData)))) note.clear();
        end(connection, Cause::kRejected);
    }
    return close(connection, CloseMode::kCancel, nullptr);
}

void Endpoints::release(RxDescriptor& descriptor) noexcept {
    Connection* connection = table_.find(descriptor.charged_to());
    services_.port.release(descriptor, connection != nullptr ? &connection->rx_share() : nullptr);
    Flow* flow = connection != nullptr ? connection->flow() : nullptr;
    if (flow != nullptr && flow->receiver().is_full()) flow->wake();
}

// A handler may be running, so it is the notice that stops delivery, between two packets.
void Endpoints::drain() noexcept {
    if (std::exchange(draining_, true)) return;
    table_.for_each([this](Connection& connection) {
        if (!connection.lifecycle().on_drain()) return;
        table_.unshare(connection);
        if (Flow* flow = connection.flow_) {
            flow->post_notice();
            flow->wake_now();
        }
    });
}

void Endpoints::close_all() noexcept {
    Port& port = services_.port;
    closing_ = true;
    const BatchScope batch{port.tx(), true};
    table_.for_each([this](Connection& connection) {
        const bool is_over = connection.flow_ == nullptr && connection.lifecycle().has_ended();
        if (is_over || is_error(close(connection, CloseMode::kGraceful, nullptr))) {
            connection.lifecycle().on_close();
        }
    });
}

void Endpoints::end_all() noexcept {
    for (Flow& flow : active_) end_by_close(flow);
}

// One of the library's that has ended may be freed at any time.
std::size_t Endpoints::list(std::span<Endpoint*> endpoints) noexcept {
    std::size_t count = 0;
    table_.for_each([&](Connection& connection) {
        const Lifecycle& lifecycle = connection.lifecycle();
        if (!lifecycle.is_shown() || lifecycle.is_closed() ||
            (lifecycle.library_owns() && lifecycle.has_ended())) {
            return;
        }
        if (count < endpoints.size()) endpoints[count] = &connection;
        ++count;
    });
    return count;
}

IfaceStats Endpoints::settled_stats() const noexcept {
    IfaceStats stats = services_.port.stats();
    stats.endpoints = table_.size();
    stats.active_endpoints = flows_.live();
    stats.endpoint_bytes = table_.heap_bytes() + flows_.heap_bytes();
    return stats;
}

IfaceStats Endpoints::stats() const noexcept {
    IfaceStats stats = settled_stats();
    for (const Flow& flow : active_) add_traffic(stats, flow);
    return stats;
}

void Endpoints::validate() const noexcept {
    handshakes_.validate();
    for (const Flow& flow : active_) flow.validate();
}

}  // namespace uct_ud
