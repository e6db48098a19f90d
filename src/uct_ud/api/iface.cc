#include "common/poison.h"
#include "uct_ud/api/call.h"

namespace uct_ud {
namespace {

[[gnu::noinline]] unsigned progress_checked(Engine& engine) noexcept {
    const Call call{engine};
    if (!call.is_outermost()) return 0;
    engine.background().on_user_progress();
    const unsigned work = engine.loop().run();
    engine.sleeper().wake_if_needed(work > 0);
    return work;
}

template <auto kChange>
void change_batch(Engine& engine) noexcept {
    if (CallGate::State state = 0; engine.gate().try_enter(state)) [[likely]] {
        (engine.port().tx().*kChange)();
        return engine.gate().leave_fast(state);
    }
    Call call{engine};
    if (call.begin_change()) (engine.port().tx().*kChange)();
}

}  // namespace

Result<Iface::Ptr> Iface::open(const Config& config) noexcept { return open_iface(config, {}); }

[[gnu::noinline]] Status Iface::close() noexcept {
    Engine& engine = engine_of(*this);
    Call call{engine};
    if (call.is_in_forked_child()) {
        // The device objects, the thread and perhaps the lock are the parent's.
        // Only its descriptors are ours, and a socket would keep the parent's port taken.
        Datapath& datapath = engine.port().datapath();
        for (const int fd : datapath.event_fds()) ::close(fd);
        datapath.close_inherited();
        engine.stat_server().close_inherited();
        leak_on_purpose(&engine);
        return Status::kOk;
    }
    if (!call.begin_change() || engine.background().is_current_thread()) {
        return Status::kInvalidState;
    }
    if (!engine.endpoints().is_closing()) engine.endpoints().close_all();
    return call.leave();
}

Address Iface::address() const noexcept {
    const Port& port = engine_of(*this).port();
    return wire::to_address({.identity = port.current_identity(), .pid = port.origin().pid});
}

const Capabilities& Iface::capabilities() const noexcept { return engine_of(*this).granted(); }

Error Iface::check_reachable(const Address& peer) const noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] {
        if (engine.endpoints().is_closing()) return closing_error();
        const auto fields = engine.connector().read_reachable(peer);
        return fields ? Error{} : fields.error();
    });
}

Result<Endpoint*> Iface::connect(const Address& peer) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.connector().connect_to_iface(peer); });
}

Result<Endpoint*> Iface::connect(const Address& peer,
                                 std::span<const std::byte> private_data) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine,
                       [&] { return engine.connector().connect_with_data(peer, private_data); });
}

Result<Endpoint*> Iface::dial(std::string_view host_port,
                              std::span<const std::byte> private_data) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.dialer().dial(host_port, private_data); });
}

Result<Endpoint*> Iface::create_endpoint() noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.connector().create_unconnected(); });
}

void Iface::set_handler(HandlerId id, MessageHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).notifier().set_message_handler(id, {handler, arg}, false);
}

void Iface::set_part_handler(HandlerId id, MessageHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).notifier().set_message_handler(id, {handler, arg}, true);
}

void Iface::set_offer_handler(HandlerId id, OfferHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).notifier().set_offer_handler(id, {handler, arg});
}

void Iface::set_accept_handler(AcceptHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).notifier().set_accept_handler({handler, arg});
}

void Iface::set_error_handler(ErrorHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).notifier().set_error_handler({handler, arg});
}

void Iface::set_log_handler(LogLevel most_verbose, LogHandler handler, void* arg) noexcept {
    const Call call{engine_of(*this)};
    engine_of(*this).port().log().set_handler(most_verbose, handler, arg);
}

[[gnu::flatten]] unsigned Iface::progress() noexcept {
    Engine& engine = engine_of(*this);
    CallGate::State state = 0;
    if (!engine.gate().try_enter(state, CallGate::kInCallback)) [[unlikely]]
        return progress_checked(engine);
    engine.background().on_user_progress();
    const unsigned work = engine.loop().run();
    const bool closing = engine.endpoints().is_closing();
    engine.gate().leave_fast(state);
    if (closing) [[unlikely]]
        static_cast<void>(close());
    return work;
}

Status Iface::flush(Completion* completion) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.flushes().flush_all(completion); });
}

Status Iface::drain(Completion* completion) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.flushes().drain(completion); });
}

Status Iface::fence() noexcept {
    return change_with(engine_of(*this), [] { return Status::kOk; });
}

Status Iface::await_device() noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.loop().await_device(), Status::kOk; });
}

void Iface::begin_batch() noexcept {
    change_batch<&Transmitter::begin_user_batch>(engine_of(*this));
}

void Iface::end_batch() noexcept { change_batch<&Transmitter::end_user_batch>(engine_of(*this)); }

Result<MemoryRegion*> Iface::register_memory(std::span<const std::byte> bytes) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&]() -> Result<MemoryRegion*> {
        if (engine.endpoints().is_closing()) return closing_error();
        return engine.regions().add(bytes);
    });
}

Status Iface::deregister_memory(MemoryRegion* region) noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.regions().remove(region); });
}

Result<int> Iface::event_fd() noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&]() -> Result<int> {
        if (engine.endpoints().is_closing()) return closing_error();
        return engine.sleeper().event_fd();
    });
}

Status Iface::arm() noexcept {
    Engine& engine = engine_of(*this);
    Call call{engine};
    if (!call.begin_change() || engine.endpoints().is_closing()) return Status::kInvalidState;
    engine.port().tx().flush();
    return call.is_outermost() ? engine.sleeper().arm() : Status::kBusy;
}

void Iface::wake() noexcept {
    Call call{engine_of(*this)};
    if (!call.is_in_forked_child()) engine_of(*this).sleeper().wake();
}

void Iface::set_stand_in(StandIn* stand_in) noexcept {
    Call call{engine_of(*this)};
    if (call.begin_change()) engine_of(*this).background().set_stand_in(stand_in);
}

Status Iface::hand_over() noexcept {
    Engine& engine = engine_of(*this);
    return change_with(engine, [&] { return engine.background().hand_over(); });
}

IfaceStats Iface::stats() const noexcept {
    Engine& engine = engine_of(*this);
    const Call call{engine};
    return engine.endpoints().stats();
}

std::size_t Iface::endpoints(std::span<Endpoint*> endpoints) const noexcept {
    Engine& engine = engine_of(*this);
    const Call call{engine};
    return engine.endpoints().list(endpoints);
}

}  // namespace uct_ud
