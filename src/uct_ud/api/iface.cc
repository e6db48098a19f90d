#include "uct_ud/api/access.h"
#include "uct_ud/core/connect.h"
#include "uct_ud/core/delivery.h"
#include "uct_ud/core/flush.h"

namespace uct_ud {
namespace {

Engine& engine_of(Iface* iface) noexcept { return *static_cast<Engine*>(iface); }
// A query takes the lock, which is not const.
Engine& engine_of(const Iface* iface) noexcept { return engine_of(const_cast<Iface*>(iface)); }

[[gnu::noinline]] unsigned progress_with_access(Engine& engine) noexcept {
    const Access access{engine};
    if (!access || engine.in_callbacks || engine.shutting_down) return 0;
    // Only where threads share the interface can another one still be asleep.
    engine.armed &= engine.config.thread_mode == ThreadMode::kSafe;
    const unsigned work = progress(engine);
    if (engine.armed) wake_sleeper(engine, work > 0);
    return work;
}

}  // namespace

Result<Iface::Ptr> Iface::open(const Config& config) noexcept { return open_iface(config, {}); }

Status Iface::close() noexcept {
    Engine& engine = engine_of(this);
    if (*engine.entry == Entry::kForked) {
        // The device objects, the thread and perhaps the lock are the parent's.
        leak_on_purpose(&engine);
        return Status::kOk;
    }
    {
        const Access access{engine};
        if (!access) return Status::kInvalidState;
        if (!engine.closing) begin_shutdown(engine);
        if (engine.in_callbacks || engine.shutting_down) return Status::kInProgress;
        engine.shutting_down = true;
    }
    return finish_shutdown(engine);
}

Address Iface::address() const noexcept {
    return wire::to_address({.identity = engine_of(this).identity});
}

const Capabilities& Iface::capabilities() const noexcept { return engine_of(this).abilities; }

Error Iface::check_reachable(const Address& peer) const noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] {
        const auto fields = read_reachable(engine, peer);
        return fields ? Error{} : fields.error();
    });
}

Result<Endpoint*> Iface::connect(const Address& peer) noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] { return connect_to_iface(engine, peer); });
}

Result<Endpoint*> Iface::create_endpoint() noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] { return create_unconnected(engine); });
}

void Iface::set_handler(HandlerId id, MessageHandler handler, void* arg) noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    engine.on_message[id] = {handler != nullptr ? handler : on_missing_handler, arg};
}

void Iface::set_offer_handler(HandlerId id, OfferHandler handler, void* arg) noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    engine.on_offer[id] = {handler, arg};
}

void Iface::set_accept_handler(AcceptHandler handler, void* arg) noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    engine.on_accept = {handler, arg};
}

void Iface::set_error_handler(ErrorHandler handler, void* arg) noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    engine.on_error = {handler, arg};
}

void Iface::set_log_handler(LogLevel most_verbose, LogHandler handler, void* arg) noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    engine.log->set_handler(most_verbose, handler, arg);
}

unsigned Iface::progress() noexcept {
    Engine& engine = engine_of(this);
    if (*engine.entry != Entry::kDirect || engine.in_callbacks || engine.armed || engine.closing)
        [[unlikely]] {
        return progress_with_access(engine);
    }
    const unsigned work = uct_ud::progress(engine);
    if (engine.closing) [[unlikely]]
        static_cast<void>(finish_shutdown(engine));
    return work;
}

Status Iface::flush(Completion* completion) noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] { return uct_ud::flush(engine, completion); });
}

Status Iface::fence() noexcept {
    return with_access(engine_of(this), [] { return Status::kOk; });
}

void Iface::begin_batch() noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    if (access && engine.user_batches++ == 0) engine.tx.begin_batch();
}

void Iface::end_batch() noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    if (access && engine.user_batches > 0 && --engine.user_batches == 0) engine.tx.end_batch();
}

Result<MemoryRegion*> Iface::register_memory(std::span<const std::byte> bytes) noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&]() -> Result<MemoryRegion*> {
        if (engine.closing) return closing_error();
        if (bytes.empty() || bytes.data() == nullptr) {
            return Error{Status::kInvalidArgument, "cannot register nothing: pass at least a byte"};
        }
        std::unique_ptr<MemoryRegion> region{new (std::nothrow) MemoryRegion};
        if (!region) return Error{Status::kNoMemory, "out of memory for a region: free some"};
        const auto registration = engine.datapath->register_memory(bytes);
        if (!registration) return registration.error();
        region->iface = this;
        region->bytes = bytes;
        region->registration = *registration;
        engine.regions.push_back(*region);
        return region.release();
    });
}

Status Iface::deregister_memory(MemoryRegion* region) noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] {
        if (region == nullptr || region->iface != this) return Status::kInvalidArgument;
        if (region->users > 0) return Status::kBusy;
        if (engine.datapath) engine.datapath->deregister_memory(region->registration);
        delete region;
        return Status::kOk;
    });
}

Result<int> Iface::event_fd() noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&]() -> Result<int> {
        if (engine.closing) return closing_error();
        if (const Error error = engine.waker.open(engine.datapath->event_fds())) return error;
        return engine.waker.fd();
    });
}

Status Iface::arm() noexcept {
    Engine& engine = engine_of(this);
    return with_access(engine, [&] { return uct_ud::arm(engine); });
}

IfaceStats Iface::stats() const noexcept {
    Engine& engine = engine_of(this);
    const Access access{engine};
    IfaceStats stats = engine.counters;
    stats.packets_sent = engine.tx.post_count();
    stats.device_errors = engine.datapath ? engine.datapath->error_count() : 0;
    stats.endpoints = engine.connections.size();
    stats.active_endpoints = engine.flows.live();
    stats.address_handles = engine.routes.route_count();
    stats.tx_buffers_in_use = engine.pool.in_use();
    stats.rx_spare_buffers_in_use = engine.spare.capacity() - engine.spare.available();
    stats.endpoint_bytes = engine.connections.heap_bytes() + engine.flows.heap_bytes();
    return stats;
}

}  // namespace uct_ud
