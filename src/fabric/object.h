// What every libfabric object of this provider is made from.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <new>

namespace uct_ud::fabric {

/// Converts to a function of any signature that returns -FI_ENOSYS. libfabric calls through
/// operations tables without checking for null.
struct Unsupported {
    template <class Return, class... Args>
    using Function = Return (*)(Args...);

    template <class Return, class... Args>
    constexpr operator Function<Return, Args...>() const noexcept {
        return [](Args...) -> Return { return -FI_ENOSYS; };
    }
};
inline constexpr Unsupported kUnsupported;

/// libfabric's structs want writable tables. Ours are constants, so a write would fault.
template <class Table>
[[nodiscard]] Table* table(const Table& constant) noexcept {
    return const_cast<Table*>(&constant);
}

/// The object behind a handle. Each derives from its libfabric struct, which starts with a fid.
template <class Object>
[[nodiscard]] Object& from_fid(fid* handle) noexcept {
    return static_cast<Object&>(*reinterpret_cast<typename Object::Handle*>(handle));
}

/// The table of an object that can only be closed.
[[nodiscard]] constexpr fi_ops close_only(int (*close)(fid*)) noexcept {
    return {.size = sizeof(fi_ops),
            .close = close,
            .bind = kUnsupported,
            .control = kUnsupported,
            .ops_open = kUnsupported,
            .tostr = nullptr,
            .ops_set = kUnsupported};
}

/// Runs the body of an entry point, so that no exception reaches a C caller.
template <class Body>
auto guarded(Body body) noexcept -> decltype(body()) {
    try {
        return body();
    } catch (const std::bad_alloc&) {
        return -FI_ENOMEM;
    }
}

}  // namespace uct_ud::fabric
