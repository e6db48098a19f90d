// Owners of verbs objects.
#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>

namespace uct_ud::verbs {

/// A forked child shares the kernel's objects with its parent, so it must not destroy them.
/// A failure to destroy means that the device is gone, and the object with it.
template <class T, int (*Destroy)(T*)>
struct Destroyer {
    pid_t creator = getpid();

    void operator()(T* object) const noexcept {
        if (getpid() == creator) Destroy(object);
    }
};

template <class T, int (*Destroy)(T*)>
using Handle = std::unique_ptr<T, Destroyer<T, Destroy>>;

using ContextHandle = Handle<ibv_context, ibv_close_device>;
using PdHandle = Handle<ibv_pd, ibv_dealloc_pd>;
// The header's own function has internal linkage, which a type must not depend on.
inline int destroy_thread_domain(ibv_td* td) { return ibv_dealloc_td(td); }
using TdHandle = Handle<ibv_td, destroy_thread_domain>;
using MrHandle = Handle<ibv_mr, ibv_dereg_mr>;
using AhHandle = Handle<ibv_ah, ibv_destroy_ah>;
using ChannelHandle = Handle<ibv_comp_channel, ibv_destroy_comp_channel>;
using CqHandle = Handle<ibv_cq, ibv_destroy_cq>;
using QpHandle = Handle<ibv_qp, ibv_destroy_qp>;

/// Stores what `call` creates and returns 0, or returns why it failed. Not every provider sets
/// errno.
template <class Owner, class Call>
[[nodiscard]] int create(Owner& owner, Call call) noexcept {
    errno = 0;
    auto* object = call();
    if (object == nullptr) return errno != 0 ? errno : EIO;
    owner.reset(object);
    return 0;
}

/// Returns 0 or an errno value. Ordering may be relaxed, since we read a buffer only after its
/// completion; some adapters allow nothing else, and the rest ignore it or gain.
[[nodiscard]] inline int register_region(MrHandle& mr, ibv_pd* pd, std::span<const std::byte> bytes,
                                         unsigned access) noexcept {
    return create(mr, [&] {
        return ibv_reg_mr(pd, const_cast<std::byte*>(bytes.data()), bytes.size(),
                          access | IBV_ACCESS_RELAXED_ORDERING);
    });
}

/// Returns 0 or an errno value.
[[nodiscard]] inline int make_non_blocking(int fd) noexcept {
    const int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? errno : 0;
}

}  // namespace uct_ud::verbs
