#include "fabric/event_queue.h"

#include <poll.h>

#include "fabric/fabric.h"
#include "fabric/object.h"

namespace uct_ud::fabric {
namespace {

struct EventQueue : fid_eq {
    using Handle = fid_eq;
    Fabric* fabric = nullptr;
};

constexpr fi_ops kEventFidOps = close_only([](fid* handle) {
    const EventQueue& queue = from_fid<EventQueue>(handle);
    --queue.fabric->children;
    delete &queue;
    return 0;
});

constexpr fi_ops_eq kEventOps{
    .size = sizeof(fi_ops_eq),
    .read = [](auto...) -> ssize_t { return -FI_EAGAIN; },
    .readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; },
    .write = kUnsupported,
    .sread = [](fid_eq*, std::uint32_t*, void*, std::size_t, int timeout_ms,
                std::uint64_t) -> ssize_t {
        ::poll(nullptr, 0, timeout_ms);
        return -FI_EAGAIN;
    },
    .strerror = [](fid_eq*, int error, const void*, char*,
                   std::size_t) { return fi_strerror(error); },
};

}  // namespace

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** result, void* context) noexcept
    try {
    if (attr == nullptr) return -FI_EINVAL;
    const bool hidden_wait = attr->wait_obj == FI_WAIT_NONE || attr->wait_obj == FI_WAIT_UNSPEC;
    if (!hidden_wait || (attr->flags & FI_WRITE) != 0) return -FI_ENOSYS;
    auto* queue = new EventQueue{};
    queue->fid = {FI_CLASS_EQ, context, table(kEventFidOps)};
    queue->ops = table(kEventOps);
    queue->fabric = static_cast<Fabric*>(fabric);
    ++queue->fabric->children;
    *result = queue;
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

}  // namespace uct_ud::fabric
