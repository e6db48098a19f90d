// What every libfabric object of this provider is made from.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <cstdint>
#include <new>
#include <utility>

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

/// The table that calls an object's close(), and its bind() and control() if it has them.
template <class Object>
inline constexpr fi_ops kFidOps{
    .size = sizeof(fi_ops),
    .close = [](fid* handle) { return from_fid<Object>(handle).close(); },
    .bind =
        [](fid* handle, [[maybe_unused]] fid* other, [[maybe_unused]] std::uint64_t flags) {
            [[maybe_unused]] Object& object = from_fid<Object>(handle);
            if constexpr (requires { &Object::bind; }) return object.bind(other, flags);
            return -FI_ENOSYS;
        },
    .control =
        [](fid* handle, [[maybe_unused]] int command, [[maybe_unused]] void* argument) {
            [[maybe_unused]] Object& object = from_fid<Object>(handle);
            if constexpr (requires { &Object::control; }) return object.control(command, argument);
            return -FI_ENOSYS;
        },
    .ops_open = kUnsupported,
    .tostr = nullptr,
    .ops_set = kUnsupported,
};

[[nodiscard]] constexpr bool has_any(std::uint64_t flags, std::uint64_t bits) noexcept {
    return (flags & bits) != 0;
}

[[nodiscard]] constexpr bool within(std::uint64_t flags, std::uint64_t allowed) noexcept {
    return (flags & ~allowed) == 0;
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

/// False if `body` ran out of memory.
bool has_memory_for(auto body) noexcept {
    return guarded([&] { return body(), 0; }) == 0;
}

/// Hands a new object to the caller, who frees it with fi_close().
template <class Object, class... Args>
int create(typename Object::Handle** result, Args&&... args) noexcept try {
    *result = new Object{std::forward<Args>(args)...};
    return 0;
} catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
}

}  // namespace uct_ud::fabric
