#include "uct_ud/api/stepping.h"

#include <algorithm>

#include "uct_ud/api/access.h"

namespace uct_ud {

Nanos idle_time(Iface& iface) noexcept {
    auto& engine = static_cast<Engine&>(iface);
    const Access access{engine};
    const Nanos due = next_work_time(engine);
    return due == kNever ? kNever : std::max<Nanos>(due - engine.time.read(), 0);
}

unsigned progress_without_callbacks(Iface& iface) noexcept {
    auto& engine = static_cast<Engine&>(iface);
    const Access access{engine};
    const bool allowed = access && !engine.in_callbacks && !engine.shutting_down;
    return allowed ? progress_in_background(engine) : 0;
}

}  // namespace uct_ud
