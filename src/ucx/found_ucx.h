// What the loader hands to the component, once it has found a UCX that this build serves.
#pragma once

#include <dlfcn.h>

namespace uct_ud::ucx {

struct Version {
    unsigned major = 0, minor = 0, patch = 0;
};

struct FoundUcx {
    void* libuct = nullptr;  ///< From dlopen(). It stays open.
    Version version;
    const char* loader = "";  ///< The file that the user or UCX has loaded.
};

/// Starts each line that says why UCX gets no component. Such a line does not go to UCX's log,
/// whose settings are among the layouts that we cannot trust.
inline constexpr const char* kDisabled = "uctud: this UCX component is disabled";

/// The file that `address` was loaded from, or "".
inline const char* file_of(const void* address) noexcept {
    Dl_info object{};
    return dladdr(address, &object) != 0 ? object.dli_fname : "";
}

}  // namespace uct_ud::ucx

/// Registers the component, unless that UCX is unlike its release. Call it once.
extern "C" [[gnu::visibility("default")]] void uctud_join_ucx(const uct_ud::ucx::FoundUcx& found);
