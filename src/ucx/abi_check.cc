#include "ucx/abi_check.h"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "ucx/private_abi.h"

namespace uct_ud::ucx {
namespace {

struct Version {
    unsigned major = 0, minor = 0, patch = 0;
};

// Only libucp tells its version. Linking to it could bind that of another installation.
std::optional<Version> version_beside(const char* libuct) {
    const auto path = std::filesystem::path{libuct}.replace_filename("libucp.so.0");
    void* libucp = dlopen(path.c_str(), RTLD_LAZY | RTLD_NODELETE);
    if (libucp == nullptr) return {};
    using GetVersion = void (*)(unsigned*, unsigned*, unsigned*);
    Version version;
    if (const auto get = reinterpret_cast<GetVersion>(dlsym(libucp, "ucp_get_version"))) {
        get(&version.major, &version.minor, &version.patch);
    }
    dlclose(libucp);
    return version;
}

std::optional<std::size_t> probe_async_lock_size() {
    ucs_async_context_t* probe = nullptr;
    if (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &probe) != UCS_OK) return {};
    std::optional<std::size_t> found;
    for (const std::size_t size : {sizeof(pthread_mutex_t), sizeof(abi::AsyncMutex)}) {
        int mode = 0;
        std::memcpy(&mode, reinterpret_cast<const char*>(probe) + size, sizeof mode);
        if (!found && mode == UCS_ASYNC_MODE_THREAD_MUTEX) found = size;
    }
    ucs_async_context_destroy(probe);
    return found;
}

}  // namespace

std::optional<std::size_t> async_lock_size() {
    static const std::optional<std::size_t> size = probe_async_lock_size();
    return size;
}

Error check_loaded_ucx() {
    Dl_info libuct{};
    dladdr(reinterpret_cast<void*>(&abi::uct_component_register), &libuct);
    const char* path = libuct.dli_fname != nullptr ? libuct.dli_fname : "libuct";
    const std::optional<Version> version = version_beside(path);
    if (!version) {
        return {Status::kVersionMismatch,
                "cannot tell the version of %s, as there is no libucp.so.0 beside it: install "
                "all of UCX",
                path};
    }
    if (version->major != 1 || version->minor != abi::kRelease.minor) {
        return {Status::kVersionMismatch,
                "it was built for UCX 1.%u, and %s is UCX %u.%u.%u: build it again with "
                "-DUCTUD_UCX_PREFIX set to that installation",
                abi::kRelease.minor,
                path,
                version->major,
                version->minor,
                version->patch};
    }
    if (abi::uct_base_iface_t_class.size != sizeof(abi::BaseIface) ||
        abi::uct_base_ep_t_class.size != sizeof(uct_ep_t) ||
        abi::uct_priv_worker_t_class.size != sizeof(abi::Worker) || !async_lock_size()) {
        return {Status::kVersionMismatch,
                "%s has private structures unlike those of a standard UCX 1.%u: use a UCX that "
                "was configured without --enable-stats",
                path, abi::kRelease.minor};
    }
    return {};
}

}  // namespace uct_ud::ucx
