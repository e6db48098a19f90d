#include "uct_ud/api/stepping.h"

#include "uct_ud/api/call.h"
#include "uct_ud/api/worker_handle.h"

namespace uct_ud {
namespace {

Nanos time_until(Engine& engine, Nanos due) noexcept {
    return due == kNever ? kNever : std::max<Nanos>(due - engine.port().time().read(), 0);
}

}  // namespace

Nanos idle_time(Iface& iface, bool with_callbacks) noexcept {
    Engine& engine = engine_of(iface);
    const Call call{engine};
    const ProgressLoop& loop = engine.loop();
    return time_until(engine, with_callbacks ? loop.next_work_time() : loop.next_background_time());
}

unsigned progress_without_callbacks(Iface& iface) noexcept {
    const Call call{engine_of(iface)};
    return engine_of(iface).background().step(!call.is_outermost());
}

Result<Worker::Ptr> open_stepped_worker() noexcept { return WorkerHandle::open(false); }

Rest visit_in_background(Iface& iface, bool device_has_event) noexcept {
    Background& background = engine_of(iface).background();
    return background.is_running() ? background.visit(device_has_event) : Rest{};
}

bool is_background_called(Iface& iface) noexcept {
    const Background& background = engine_of(iface).background();
    return background.is_running() && background.is_called();
}

Nanos time_until_wake_up(Iface& iface) noexcept {
    return time_until(engine_of(iface), engine_of(iface).sleeper().wakes_at());
}

Result<Endpoint*> begin_dial(Iface& iface, std::span<const std::byte> private_data) noexcept {
    Engine& engine = engine_of(iface);
    return change_with(engine, [&]() -> Result<Endpoint*> {
        const auto connection = engine.connector().create_locating(private_data);
        if (!connection) return connection.error();
        return *connection;
    });
}

void finish_dial(Iface& iface, std::uint64_t endpoint_id, const Result<Address>& found) noexcept {
    Engine& engine = engine_of(iface);
    Call call{engine};
    Dialer& dialer = engine.dialer();
    if (call.begin_change() && dialer.awaits(endpoint_id))
        dialer.on_found(endpoint_id, found ? Result<Referral>{Referral{*found}} : found.error());
}

void validate(Iface& iface) noexcept {
    const Call call{engine_of(iface)};
    if (call.is_outermost()) engine_of(iface).validate();
}

}  // namespace uct_ud
