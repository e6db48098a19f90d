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

void validate(Iface& iface) noexcept {
    const Call call{engine_of(iface)};
    if (call.is_outermost()) engine_of(iface).validate();
}

}  // namespace uct_ud
