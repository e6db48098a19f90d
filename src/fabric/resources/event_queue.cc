#include "fabric/resources/event_queue.h"

#include <algorithm>

namespace uct_ud::fabric {
namespace {

EventQueue& self(fid_eq* eq) noexcept { return static_cast<EventQueue&>(*eq); }

constexpr fi_ops_eq kEventOps{
    .size = sizeof(fi_ops_eq),
    .read = [](fid_eq* eq, std::uint32_t* event, void* bytes, std::size_t room,
               std::uint64_t flags) { return self(eq).read(event, bytes, room, 0, flags); },
    .readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; },
    .write = [](fid_eq* eq, auto... args) { return self(eq).write(args...); },
    .sread = [](fid_eq* eq, auto... args) { return self(eq).read(args...); },
    .strerror = [](fid_eq*, int error, const void*, char*,
                   std::size_t) { return fi_strerror(error); },
};

}  // namespace

EventQueue::EventQueue(fid_fabric* fabric, const fi_eq_attr& attr, void* context)
    : fid_eq{{FI_CLASS_EQ, context, table(kFidOps<EventQueue>)}, table(kEventOps)},
      Waitable{attr.wait_obj},
      fabric_{fabric} {}

int EventQueue::open(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** result,
                     void* context) noexcept {
    if (attr == nullptr) return -FI_EINVAL;
    if (!supports(attr->wait_obj)) return -FI_ENOSYS;
    if (!within(attr->flags, FI_WRITE | FI_AFFINITY)) return -FI_EBADFLAGS;
    return create<EventQueue>(result, fabric, *attr, context);
}

int EventQueue::close() noexcept {
    delete this;
    return 0;
}

ssize_t EventQueue::write(std::uint32_t event, const void* bytes, std::size_t size,
                          std::uint64_t flags) noexcept {
    if (flags != 0) return -FI_EBADFLAGS;
    const std::lock_guard held{*this};
    return guarded([&] {
        const auto* first = static_cast<const std::byte*>(bytes);
        events_.push_back({event, {first, first + size}});
        notify();
        return static_cast<ssize_t>(size);
    });
}

ssize_t EventQueue::read(std::uint32_t* event, void* bytes, std::size_t room, int timeout_ms,
                         std::uint64_t flags) noexcept {
    if (!within(flags, FI_PEEK)) return -FI_EBADFLAGS;
    const std::lock_guard held{*this};
    if (wait(timeout_ms, /*heeds_signals=*/true, [this] { return has_news(); }) != 0)
        return -FI_EAGAIN;
    const Event& oldest = events_.front();
    const std::size_t size = oldest.bytes.size();
    if (size > room) return -FI_ETOOSMALL;
    *event = oldest.type;
    std::ranges::copy(oldest.bytes, static_cast<std::byte*>(bytes));
    if (flags != FI_PEEK) events_.pop_front();
    if (!has_news()) on_drained();
    return static_cast<ssize_t>(size);
}

}  // namespace uct_ud::fabric
