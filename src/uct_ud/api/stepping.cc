#include "uct_ud/api/stepping.h"

#include "uct_ud/api/call.h"

namespace uct_ud {

Nanos idle_time(Iface& iface, bool with_callbacks) noexcept {
    Engine& engine = engine_of(iface);
    const Call call{engine};
    const ProgressLoop& loop = engine.loop();
    const Nanos due = with_callbacks ? loop.next_work_time() : loop.next_background_time();
    return due == kNever ? kNever : std::max<Nanos>(due - engine.port().time().read(), 0);
}

unsigned progress_without_callbacks(Iface& iface) noexcept {
    const Call call{engine_of(iface)};
    return call.is_outermost() ? engine_of(iface).background().step() : 0;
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
    if (call.begin_change() && dialer.awaits(endpoint_id)) dialer.on_found(endpoint_id, found);
}

void validate(Iface& iface) noexcept {
    const Call call{engine_of(iface)};
    if (call.is_outermost()) engine_of(iface).validate();
}

}  // namespace uct_ud
